// after: settle-masks analyse-addresses
kernel void k(global uchar *p, global uchar *index, uint n) {
    uint i = 0;
    do p[index[i]] = 1; while (++i != n);
}

/* before:
kernel k
  %p.0:32 = input [arg_p]
  %index.1:32 = input [arg_index]
  %n.2:32 = input [arg_n]
  %12:0 = loop
    %i.3:32 = carried 0:32
    %4:32 = add %index.1, %i.3
    %5:8 = load [index 1x1] %4, 1:1
    %6:32 = concat %5, 0:24
    %7:32 = add %p.0, %6
    store [p 1x1] %7, 1:1, 1:8
    %i.9:32 = add %i.3, 1:32
    %10:1 = eq %i.9, %n.2
    %11:1 = xor %10, 1:1
    next %i.3 = %i.9
    again %11
addresses: streaming irregular

after:
kernel k
  %p.0:32 = input [arg_p]
  %index.1:32 = input [arg_index]
  %n.2:32 = input [arg_n]
  %27:0 = loop
    %3:32 = carried 0:32
    %24:0 = loop
      %i.4:32 = carried %3
      %5:32 = add %index.1, %i.4
      %6:8 = load [index 1x1] %5, 1:1
      %7:32 = concat %6, 0:24
      %8:32 = add %p.0, %7
      store [p 1x1] %8, 1:1, 1:8
      %i.10:32 = add %i.4, 1:32
      %11:1 = eq %i.10, %n.2
      %12:1 = xor %11, 1:1
      %13:32 = carried 4294967295:32
      %14:1 = ult %8, %13
      %15:32 = select %14, %8, %13
      %16:32 = carried 0:32
      %17:1 = ult %16, %8
      %18:32 = select %17, %8, %16
      %19:32 = add %5, 1:32
      %20:1 = ult %19, %15
      %21:1 = ult %18, %19
      %22:1 = or %20, %21
      %23:1 = and %12, %22
      next %i.4 = %i.10
      next %13 = %15
      next %16 = %18
      again %23
    %25:32 = result %24, %i.10
    %26:1 = result %24, %12
    next %3 = %25
    again %26
addresses: streaming irregular
*/
