// after: settle-masks analyse-addresses
kernel void k(global int *restrict a, global int *restrict b, global int *restrict c, int n) {
    for (int i = 0; i < n; i++) c[i] = a[i] + b[i];
    for (int i = 100; i > 0; i -= 2) c[n] = i;
}

/* before:
kernel k
  %a.0:32 = input [arg_a]
  %b.1:32 = input [arg_b]
  %c.2:32 = input [arg_c]
  %n.3:32 = input [arg_n]
  %4:1 = slt 0:32, %n.3
  %18:0 = loop
    %i.5:32 = carried 0:32
    %6:30 = slice [0] %i.5
    %7:32 = concat 0:2, %6
    %8:32 = add %a.0, %7
    %9:32 = load [a 1x4] %8, %4
    %10:32 = add %b.1, %7
    %11:32 = load [b 1x4] %10, %4
    %12:32 = add %9, %11
    %13:32 = add %c.2, %7
    store [c 1x4] %13, %4, %12
    %i.15:32 = add %i.5, 1:32
    %16:1 = slt %i.15, %n.3
    %17:1 = and %4, %16
    next %i.5 = %i.15
    again %17
  %26:0 = loop
    %i.19:32 = carried 100:32
    %20:30 = slice [0] %n.3
    %21:32 = concat 0:2, %20
    %22:32 = add %c.2, %21
    store [c 1x4] %22, 1:1, %i.19
    %i.24:32 = add %i.19, 4294967294:32
    %25:1 = slt 0:32, %i.24
    next %i.19 = %i.24
    again %25
addresses: streaming streaming streaming uniform

after:
kernel k
  %a.0:32 = input [arg_a]
  %b.1:32 = input [arg_b]
  %c.2:32 = input [arg_c]
  %n.3:32 = input [arg_n]
  %4:1 = slt 0:32, %n.3
  %18:0 = loop
    %i.5:32 = carried 0:32
    %6:30 = slice [0] %i.5
    %7:32 = concat 0:2, %6
    %8:32 = add %a.0, %7
    %9:32 = load [a 1x4] %8, %4
    %10:32 = add %b.1, %7
    %11:32 = load [b 1x4] %10, %4
    %12:32 = add %9, %11
    %13:32 = add %c.2, %7
    store [c 1x4] %13, %4, %12
    %i.15:32 = add %i.5, 1:32
    %16:1 = slt %i.15, %n.3
    %17:1 = and %4, %16
    next %i.5 = %i.15
    again %17
  %26:0 = loop
    %i.19:32 = carried 100:32
    %20:30 = slice [0] %n.3
    %21:32 = concat 0:2, %20
    %22:32 = add %c.2, %21
    store [c 1x4] %22, 1:1, %i.19
    %i.24:32 = add %i.19, 4294967294:32
    %25:1 = slt 0:32, %i.24
    next %i.19 = %i.24
    again %25
loop None: RegionDemand(trips=1, fewest_trips=1, streamed=0)
loop 0: RegionDemand(trips=16, fewest_trips=1, streamed=8)
loop 1: RegionDemand(trips=50, fewest_trips=50, streamed=0)
addresses: streaming streaming streaming uniform
*/
