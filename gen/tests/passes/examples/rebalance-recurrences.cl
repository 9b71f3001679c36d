// after: settle-masks
kernel void k(global int *restrict p, int a, int b) {
    int best = 0;
    do best = max(max(best - 1, a), b); while (p[best]);
}

/* before:
kernel k
  %p.0:32 = input [arg_p]
  %a.1:32 = input [arg_a]
  %b.2:32 = input [arg_b]
  %15:0 = loop
    %best.3:32 = carried 0:32
    %4:32 = add %best.3, 4294967295:32
    %5:1 = slt %4, %a.1
    %6:32 = select %5, %a.1, %4
    %7:1 = slt %6, %b.2
    %best.8:32 = select %7, %b.2, %6
    %9:30 = slice [0] %best.8
    %10:32 = concat 0:2, %9
    %11:32 = add %p.0, %10
    %12:32 = load [p 1x4] %11, 1:1
    %13:1 = eq %12, 0:32
    %14:1 = xor %13, 1:1
    next %best.3 = %best.8
    again %14

after:
kernel k
  %p.0:32 = input [arg_p]
  %a.1:32 = input [arg_a]
  %b.2:32 = input [arg_b]
  %15:0 = loop
    %best.3:32 = carried 0:32
    %4:32 = add %best.3, 4294967295:32
    %5:1 = slt %a.1, %b.2
    %6:32 = select %5, %b.2, %a.1
    %7:1 = slt %4, %6
    %best.8:32 = select %7, %6, %4
    %9:30 = slice [0] %best.8
    %10:32 = concat 0:2, %9
    %11:32 = add %p.0, %10
    %12:32 = load [p 1x4] %11, 1:1
    %13:1 = eq %12, 0:32
    %14:1 = xor %13, 1:1
    next %best.3 = %best.8
    again %14
*/
