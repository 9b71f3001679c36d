// after: settle-masks
kernel void k(global uint *p, uint n) {
    do p[n] = 0; while (--n);
}

/* before:
kernel k
  %p.0:32 = input [arg_p]
  %n.1:32 = input [arg_n]
  %10:0 = loop
    %n.2:32 = carried %n.1
    %3:30 = slice [0] %n.2
    %4:32 = concat 0:2, %3
    %5:32 = add %p.0, %4
    store [p 1x4] %5, 1:1, 0:32
    %n.7:32 = add %n.2, 4294967295:32
    %8:1 = eq %n.7, 0:32
    %9:1 = xor %8, 1:1
    next %n.2 = %n.7
    again %9

after:
kernel k
  %p.0:32 = input [arg_p]
  %n.1:32 = input [arg_n]
  %10:0 = loop
    %n.2:32 = carried %n.1
    %3:30 = slice [0] %n.2
    %4:32 = concat 0:2, %3
    %5:32 = add %p.0, %4
    store [p 1x4] %5, 1:1, 0:32
    %n.7:32 = add %n.2, 4294967295:32
    %8:1 = eq %n.7, 0:32
    %9:1 = xor %8, 1:1
    next %n.2 = %n.7
    again %9
addresses: strided
*/
