kernel void k(global int *restrict p, int n) {
    #pragma unroll 2
    for (int i = 0; i < n; i++) p[i] = 7;
}

/* before:
kernel k
  %p.0:32 = input [arg_p]
  %n.1:32 = input [arg_n]
  %2:1 = slt 0:32, %n.1
  %12:0 = loop
    %3:1 = carried %2
    %i.4:32 = carried 0:32
    %5:30 = slice [0] %i.4
    %6:32 = concat 0:2, %5
    %7:32 = add %p.0, %6
    store [p 1x4] %7, %3, 7:32
    %i.9:32 = add %i.4, 1:32
    %10:1 = slt %i.9, %n.1
    %11:1 = and %3, %10
    next %3 = %11
    next %i.4 = %i.9
    again %11

after:
kernel k
  %p.0:32 = input [arg_p]
  %n.1:32 = input [arg_n]
  %2:1 = slt 0:32, %n.1
  %3:32 = add %n.1, 4294967295:32
  %4:34 = concat %3, 0:2
  %5:34 = add %4, 1:34
  %6:1 = slt %n.1, 1:32
  %7:34 = select %6, 1:34, %5
  %30:0 = loop
    %8:1 = carried %2
    %i.9:32 = carried 0:32
    %10:34 = carried 0:34
    %11:34 = add %10, 2:34
    %12:1 = ult %11, %7
    %13:2 = slice [0] %7
    %14:2 = slice [0] %10
    %15:2 = sub %13, %14
    %16:1 = ult 1:2, %15
    %17:1 = or %12, %16
    %18:30 = slice [0] %i.9
    %19:32 = concat 0:2, %18
    %20:32 = add %p.0, %19
    store [p 1x4] %20, %8, 7:32
    %i.22:32 = add %i.9, 1:32
    %23:1 = and %8, %17
    %24:30 = slice [0] %i.22
    %25:32 = concat 0:2, %24
    %26:32 = add %p.0, %25
    store [p 1x4] %26, %23, 7:32
    %i.28:32 = add %i.9, 2:32
    %29:1 = and %8, %12
    next %10 = %11
    next %8 = %29
    next %i.9 = %i.28
    again %29
*/
