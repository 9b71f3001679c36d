// after: settle-masks
kernel void k(global uchar *p, uint n) {
    uint i = 0;
    do *p = 1; while (++i < n);
}

/* before:
kernel k
  %p.0:32 = input [arg_p]
  %n.1:32 = input [arg_n]
  %6:0 = loop
    %i.2:32 = carried 0:32
    store [p 1x1] %p.0, 1:1, 1:8
    %i.4:32 = add %i.2, 1:32
    %5:1 = ult %i.4, %n.1
    next %i.2 = %i.4
    again %5

after:
kernel k
  %p.0:32 = input [arg_p]
  %n.1:32 = input [arg_n]
  %2:33 = concat %n.1, 0:1
  %3:33 = add %2, 8589934590:33
  %8:0 = loop %3, 1:1
    %i.4:32 = carried 0:32
    store [p 1x1] %p.0, 1:1, 1:8
    %i.6:32 = add %i.4, 1:32
    %7:1 = ult %i.6, %n.1
    next %i.4 = %i.6
    again %7
*/
