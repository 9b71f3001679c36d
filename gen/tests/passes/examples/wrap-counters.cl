// after: settle-masks
kernel void k(global int *restrict p, int n) {
    int at = 0;
    do at = (at + 1) % n; while (p[at]);
}

/* before:
kernel k
  %p.0:32 = input [arg_p]
  %n.1:32 = input [arg_n]
  %12:0 = loop
    %at.2:32 = carried 0:32
    %3:32 = add %at.2, 1:32
    %at.4:64 = divide [True] %3, %n.1
    %at.5:32 = slice [32] %at.4
    %6:30 = slice [32] %at.4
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
    %3:32 = add %at.2, 1:32
    %at.4:64 = divide [True] %3, %n.1
    %5:1 = slice [31] %n.1
    %6:32 = sub 0:32, %n.1
    %7:32 = select %5, %6, %n.1
    %8:1 = eq %3, %7
    %at.9:32 = select %8, 0:32, %3
    %10:30 = slice [32] %at.4
    %11:32 = concat 0:2, %10
    %12:32 = add %p.0, %11
    %13:32 = load [p 1x4] %12, 1:1
    %14:1 = eq %13, 0:32
    %15:1 = xor %14, 1:1
    next %at.2 = %at.9
    again %15
*/
