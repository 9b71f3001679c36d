// after: settle-masks
kernel void k(global int *restrict a, global int *restrict out, int n) {
    for (int i = 1; i < n; i += 2) out[i] = a[i * n] + a[(i - 1) * n];
}

/* before:
kernel k
  %a.0:32 = input [arg_a]
  %out.1:32 = input [arg_out]
  %n.2:32 = input [arg_n]
  %3:1 = slt 1:32, %n.2
  %24:0 = loop
    %i.4:32 = carried 1:32
    %5:32 = mul [(False, False)] %i.4, %n.2
    %6:30 = slice [0] %5
    %7:32 = concat 0:2, %6
    %8:32 = add %a.0, %7
    %9:32 = load [a 1x4] %8, %3
    %10:32 = add %i.4, 4294967295:32
    %11:32 = mul [(False, False)] %10, %n.2
    %12:30 = slice [0] %11
    %13:32 = concat 0:2, %12
    %14:32 = add %a.0, %13
    %15:32 = load [a 1x4] %14, %3
    %16:32 = add %9, %15
    %17:30 = slice [0] %i.4
    %18:32 = concat 0:2, %17
    %19:32 = add %out.1, %18
    store [out 1x4] %19, %3, %16
    %i.21:32 = add %i.4, 2:32
    %22:1 = slt %i.21, %n.2
    %23:1 = and %3, %22
    next %i.4 = %i.21
    again %23

after:
kernel k
  %a.0:32 = input [arg_a]
  %out.1:32 = input [arg_out]
  %n.2:32 = input [arg_n]
  %3:1 = slt 1:32, %n.2
  %4:31 = slice [0] %n.2
  %5:32 = concat 0:1, %4
  %26:0 = loop
    %6:32 = carried %n.2
    %i.7:32 = carried 1:32
    %8:30 = slice [0] %6
    %9:32 = concat 0:2, %8
    %10:32 = add %a.0, %9
    %11:32 = load [a 1x4] %10, %3
    %12:32 = sub %6, %n.2
    %13:30 = slice [0] %12
    %14:32 = concat 0:2, %13
    %15:32 = add %a.0, %14
    %16:32 = load [a 1x4] %15, %3
    %17:32 = add %11, %16
    %18:30 = slice [0] %i.7
    %19:32 = concat 0:2, %18
    %20:32 = add %out.1, %19
    store [out 1x4] %20, %3, %17
    %i.22:32 = add %i.7, 2:32
    %23:1 = slt %i.22, %n.2
    %24:1 = and %3, %23
    %25:32 = add %6, %5
    next %i.7 = %i.22
    next %6 = %25
    again %24
*/
