// after: settle-masks analyse-addresses
kernel void k(global uchar *p, uint n) {
    uint i = 0;
    do p[i + 1] = ~p[i]; while (++i != n);
}

/* before:
kernel k
  %p.0:32 = input [arg_p]
  %n.1:32 = input [arg_n]
  %13:0 = loop
    %i.2:32 = carried 0:32
    %3:32 = add %p.0, %i.2
    %4:8 = load [p 1x1] %3, 1:1
    %5:32 = concat %4, 0:24
    %6:32 = xor %5, 4294967295:32
    %7:8 = slice [0] %6
    %i.8:32 = add %i.2, 1:32
    %9:32 = add %p.0, %i.8
    store [p 1x1] %9, 1:1, %7
    %11:1 = eq %i.8, %n.1
    %12:1 = xor %11, 1:1
    next %i.2 = %i.8
    again %12
addresses: streaming streaming

after:
kernel k
  %p.0:32 = input [arg_p]
  %n.1:32 = input [arg_n]
  %17:0 = loop
    %i.2:32 = carried 0:32
    %3:32 = add %p.0, %i.2
    %p.4:8 = carried 0:8
    %5:1 = carried 0:1
    %6:1 = xor %5, 1:1
    %7:8 = load [p 1x1] %3, %6
    %8:8 = select %5, %p.4, %7
    %9:32 = concat %8, 0:24
    %10:32 = xor %9, 4294967295:32
    %11:8 = slice [0] %10
    %i.12:32 = add %i.2, 1:32
    %13:32 = add %p.0, %i.12
    store [p 1x1] %13, 1:1, %11
    %15:1 = eq %i.12, %n.1
    %16:1 = xor %15, 1:1
    next %i.2 = %i.12
    next %p.4 = %11
    next %5 = 1:1
    again %16
addresses: streaming streaming
*/
