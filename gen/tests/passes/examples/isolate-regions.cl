// after: settle-masks
kernel void k(global uint *p, uint a, uint n) {
    do *p = a + 1; while (--n);
}

/* before:
kernel k
  %p.0:32 = input [arg_p]
  %a.1:32 = input [arg_a]
  %n.2:32 = input [arg_n]
  %9:0 = loop
    %n.3:32 = carried %n.2
    %4:32 = add %a.1, 1:32
    store [p 1x4] %p.0, 1:1, %4
    %n.6:32 = add %n.3, 4294967295:32
    %7:1 = eq %n.6, 0:32
    %8:1 = xor %7, 1:1
    next %n.3 = %n.6
    again %8

after:
kernel k
  setup
    %p.0:32 = input [arg_p]
    %a.1:32 = input [arg_a]
    %n.2:32 = input [arg_n]
    %3:32 = add %a.1, 1:32
  %15:0 = loop
    store [p 1x4] %p.0, 1:1, %3
    %slot in the loop.5:1 = head [slot]
    %6:32 = recall [n] %slot in the loop.5
    %first iteration.7:1 = head [first]
    %n.8:32 = select %first iteration.7, %n.2, %6
    %n.9:32 = add %n.8, 4294967295:32
    %10:1 = eq %n.9, 0:32
    %11:1 = xor %10, 1:1
    keep [n] %slot in the loop.5, 1:1, %n.9
    resume %slot in the loop.5, %11, %10
    finish %slot in the loop.5, %11, 0:1
  %16:1 = position [last]
  finish 0:0, 0:1, %16
*/
