// after: settle-masks
kernel void k(global int *restrict p, int a, int b) {
    int at = 0;
    do at = a < 0 ? at : b < 0 ? 0 : a & 1 ? at + b : 0; while (p[at]);
}

/* before:
kernel k
  %p.0:32 = input [arg_p]
  %a.1:32 = input [arg_a]
  %b.2:32 = input [arg_b]
  %19:0 = loop
    %at.3:32 = carried 0:32
    %4:1 = slice [31] %a.1
    %5:1 = xor %4, 1:1
    %6:1 = slice [31] %b.2
    %7:1 = slice [0] %a.1
    %8:32 = add %at.3, %b.2
    %9:32 = select %7, %8, 0:32
    %10:1 = and %5, %6
    %11:32 = select %10, 0:32, %9
    %at.12:32 = select %4, %at.3, %11
    %13:30 = slice [0] %at.12
    %14:32 = concat 0:2, %13
    %15:32 = add %p.0, %14
    %16:32 = load [p 1x4] %15, 1:1
    %17:1 = eq %16, 0:32
    %18:1 = xor %17, 1:1
    next %at.3 = %at.12
    again %18

after:
kernel k
  %p.0:32 = input [arg_p]
  %a.1:32 = input [arg_a]
  %b.2:32 = input [arg_b]
  %21:0 = loop
    %at.3:32 = carried 0:32
    %4:1 = slice [31] %a.1
    %5:1 = xor %4, 1:1
    %6:1 = slice [31] %b.2
    %7:1 = slice [0] %a.1
    %8:32 = add %at.3, %b.2
    %9:1 = and %5, %6
    %10:1 = xor %9, 1:1
    %11:32 = select %4, %at.3, 0:32
    %12:1 = and %5, %10
    %13:1 = and %12, %7
    %at.14:32 = select %13, %8, %11
    %15:30 = slice [0] %at.14
    %16:32 = concat 0:2, %15
    %17:32 = add %p.0, %16
    %18:32 = load [p 1x4] %17, 1:1
    %19:1 = eq %18, 0:32
    %20:1 = xor %19, 1:1
    next %at.3 = %at.14
    again %20
*/
