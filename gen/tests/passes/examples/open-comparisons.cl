// after: settle-masks
kernel void k(global float *restrict p, float x) {
    float best = 0;
    do best = x > best ? x : best; while (as_int(p[as_int(best)]));
}

/* before:
kernel k
  %p.0:32 = input [arg_p]
  %x.1:32 = input [arg_x]
  %12:0 = loop
    %best.2:32 = carried 0:32
    %3:4 = fcmp %x.1, %best.2
    %4:1 = slice [1] %3
    %best.5:32 = select %4, %x.1, %best.2
    %6:30 = slice [0] %best.5
    %7:32 = concat 0:2, %6
    %8:32 = add %p.0, %7
    %9:32 = load [p 1x4] %8, 1:1
    %10:1 = eq %9, 0:32
    %11:1 = xor %10, 1:1
    next %best.2 = %best.5
    again %11

after:
kernel k
  %p.0:32 = input [arg_p]
  %x.1:32 = input [arg_x]
  %31:0 = loop
    %best.2:32 = carried 0:32
    %3:1 = slice [31] %best.2
    %4:1 = slice [31] %x.1
    %5:1 = xor %4, 1:1
    %6:31 = slice [0] %x.1
    %7:1 = ult 8388607:31, %6
    %8:1 = ult 2139095040:31, %6
    %9:1 = xor %8, 1:1
    %10:31 = slice [0] %best.2
    %11:31 = select %7, %6, 8388607:31
    %12:32 = concat 1:1, %11
    %13:32 = concat 1:1, %10
    %14:1 = ult 2139095040:31, %10
    %15:1 = xor %14, 1:1
    %16:1 = and %7, %5
    %17:1 = and %16, %9
    %18:31 = select %17, %6, 0:31
    %19:1 = ult %10, %18
    %20:32 = select %17, 0:32, %12
    %21:1 = ult %20, %13
    %22:1 = and %21, %15
    %23:1 = select %3, %22, %19
    %best.24:32 = select %23, %x.1, %best.2
    %25:30 = slice [0] %best.24
    %26:32 = concat 0:2, %25
    %27:32 = add %p.0, %26
    %28:32 = load [p 1x4] %27, 1:1
    %29:1 = eq %28, 0:32
    %30:1 = xor %29, 1:1
    next %best.2 = %best.24
    again %30
*/
