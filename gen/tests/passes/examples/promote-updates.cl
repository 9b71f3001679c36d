// after: settle-masks
kernel void k(global uint *p, uint n) {
    do *p += n; while (--n);
}

/* before:
kernel k
  %p.0:32 = input [arg_p]
  %n.1:32 = input [arg_n]
  %9:0 = loop
    %n.2:32 = carried %n.1
    %3:32 = load [p 1x4] %p.0, 1:1
    %4:32 = add %3, %n.2
    store [p 1x4] %p.0, 1:1, %4
    %n.6:32 = add %n.2, 4294967295:32
    %7:1 = eq %n.6, 0:32
    %8:1 = xor %7, 1:1
    next %n.2 = %n.6
    again %8

after:
kernel k
  %p.0:32 = input [arg_p]
  %n.1:32 = input [arg_n]
  %12:0 = loop
    %2:1 = carried 0:1
    %p.3:32 = carried 0:32
    %n.4:32 = carried %n.1
    %5:1 = xor %2, 1:1
    %6:32 = load [p 1x4] %p.0, %5
    %7:32 = select %2, %p.3, %6
    %8:32 = add %7, %n.4
    %n.9:32 = add %n.4, 4294967295:32
    %10:1 = eq %n.9, 0:32
    %11:1 = xor %10, 1:1
    next %n.4 = %n.9
    next %2 = 1:1
    next %p.3 = %8
    again %11
  %13:32 = result %12, %8
  store [p 1x4] %p.0, 1:1, %13
*/
