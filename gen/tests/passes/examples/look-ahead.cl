// after: settle-masks
kernel void k(global int *restrict p, int n) {
    int at = 0;
    do if (++at == n) at = 0; while (p[at]);
}

/* before:
kernel k
  %p.0:32 = input [arg_p]
  %n.1:32 = input [arg_n]
  %12:0 = loop
    %at.2:32 = carried 0:32
    %at.3:32 = add %at.2, 1:32
    %4:1 = eq %at.3, %n.1
    %at.5:32 = select %4, 0:32, %at.3
    %6:30 = slice [0] %at.5
    %7:32 = concat 0:2, %6
    %8:32 = add %p.0, %7
    %9:32 = load [p 1x4] %8, 1:1
    %10:1 = eq %9, 0:32
    %11:1 = xor %10, 1:1
    next %at.2 = %at.5
    again %11

after:
kernel k
  %p.0:32 = input [arg_p]
  %n.1:32 = input [arg_n]
  %16:0 = loop
    %at.2:32 = carried 0:32
    %at.3:32 = add %at.2, 1:32
    %4:1 = eq %n.1, 1:32
    %at.5:1 = carried %4
    %at.6:32 = select %at.5, 0:32, %at.3
    %7:30 = slice [0] %at.6
    %8:32 = concat 0:2, %7
    %9:32 = add %p.0, %8
    %10:32 = load [p 1x4] %9, 1:1
    %11:1 = eq %10, 0:32
    %12:1 = xor %11, 1:1
    %13:32 = add %n.1, 4294967294:32
    %14:1 = eq %at.2, %13
    %15:1 = select %at.5, %4, %14
    next %at.2 = %at.6
    next %at.5 = %15
    again %12
*/
