kernel void k(global uchar *p) {
    do *p = 1; while (p[1]);
}

/* before:
kernel k
  %p.0:32 = input [arg_p]
  %8:0 = loop
    %1:1 = carried 1:1
    store [p 1x1] %p.0, %1, 1:8
    %3:32 = add %p.0, 1:32
    %4:8 = load [p 1x1] %3, %1
    %5:1 = eq %4, 0:8
    %6:1 = xor %5, 1:1
    %7:1 = and %1, %6
    next %1 = %7
    again %7

after:
kernel k
  %p.0:32 = input [arg_p]
  %6:0 = loop
    store [p 1x1] %p.0, 1:1, 1:8
    %2:32 = add %p.0, 1:32
    %3:8 = load [p 1x1] %2, 1:1
    %4:1 = eq %3, 0:8
    %5:1 = xor %4, 1:1
    again %5
*/
