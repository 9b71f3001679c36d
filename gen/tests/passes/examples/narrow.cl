// after: settle-masks
kernel void k(global uchar *p) {
    uint sum = 0;
    for (uint i = 0; i < 10; i++) sum += i;
    *p = sum;
}

/* before:
kernel k
  %p.0:32 = input [arg_p]
  %6:0 = loop
    %sum.1:32 = carried 0:32
    %i.2:32 = carried 0:32
    %sum.3:32 = add %sum.1, %i.2
    %i.4:32 = add %i.2, 1:32
    %5:1 = ult %i.4, 10:32
    next %sum.1 = %sum.3
    next %i.2 = %i.4
    again %5
  %sum.7:32 = result %6, %sum.3
  %8:8 = slice [0] %sum.7
  store [p 1x1] %p.0, 1:1, %8

after:
kernel k
  %p.0:32 = input [arg_p]
  %9:0 = loop
    %sum.1:8 = carried 0:8
    %i.2:4 = carried 0:4
    %3:8 = concat %i.2, 0:4
    %sum.4:8 = add %sum.1, %3
    %5:5 = concat %i.2, 0:1
    %i.6:5 = add %5, 1:5
    %7:1 = ult %i.6, 10:5
    %8:4 = slice [0] %i.6
    next %sum.1 = %sum.4
    next %i.2 = %8
    again %7
  %sum.10:8 = result %9, %sum.4
  store [p 1x1] %p.0, 1:1, %sum.10
*/
