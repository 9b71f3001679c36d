// after: settle-masks
kernel void k(global uint *restrict p, global uchar *restrict q, uint n) {
    do p[n] = *q; while (--n);
}

/* before:
kernel k
  %p.0:32 = input [arg_p]
  %q.1:32 = input [arg_q]
  %n.2:32 = input [arg_n]
  %13:0 = loop
    %n.3:32 = carried %n.2
    %4:8 = load [q 1x1] %q.1, 1:1
    %5:32 = concat %4, 0:24
    %6:30 = slice [0] %n.3
    %7:32 = concat 0:2, %6
    %8:32 = add %p.0, %7
    store [p 1x4] %8, 1:1, %5
    %n.10:32 = add %n.3, 4294967295:32
    %11:1 = eq %n.10, 0:32
    %12:1 = xor %11, 1:1
    next %n.3 = %n.10
    again %12

after:
kernel k
  %p.0:32 = input [arg_p]
  %q.1:32 = input [arg_q]
  %n.2:32 = input [arg_n]
  %3:8 = load [q 1x1] %q.1, 1:1
  %13:0 = loop
    %n.4:32 = carried %n.2
    %5:32 = concat %3, 0:24
    %6:30 = slice [0] %n.4
    %7:32 = concat 0:2, %6
    %8:32 = add %p.0, %7
    store [p 1x4] %8, 1:1, %5
    %n.10:32 = add %n.4, 4294967295:32
    %11:1 = eq %n.10, 0:32
    %12:1 = xor %11, 1:1
    next %n.4 = %n.10
    again %12
*/
