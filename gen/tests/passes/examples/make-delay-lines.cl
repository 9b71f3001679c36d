kernel void k(global uchar *p) {
    uchar line[40] = {0};
    while (1) {
        #pragma unroll
        for (int j = 0; j < 39; j++) line[j] = line[j + 1];
        line[39] = *p;
        *p = line[0];
    }
}

/* before:
kernel k
  %p.0:32 = input [arg_p]
  %10:0 = loop
    %1:1 = carried 1:1
    %2:6 = carried 0:6
    %3:32 = concat %2, 0:26
    %4:32 = add %3, 4194304:32
    %5:6 = slice [0] %4
    store [line 1x1] %5, %1, 0:8
    %7:6 = add %2, 1:6
    %8:1 = ult %7, 40:6
    %9:1 = and %1, %8
    next %1 = %9
    next %2 = %7
    again %9
  %27:0 = loop
    %22:0 = loop
      %11:1 = carried 1:1
      %j.12:32 = carried 0:32
      %j.13:32 = add %j.12, 1:32
      %14:32 = add %j.12, 4194305:32
      %15:6 = slice [0] %14
      %16:8 = load [line 1x1] %15, 1:1
      %17:32 = add %j.12, 4194304:32
      %18:6 = slice [0] %17
      store [line 1x1] %18, %11, %16
      %20:1 = slt %j.13, 39:32
      %21:1 = and %11, %20
      next %11 = %21
      next %j.12 = %j.13
      again %21
    %23:8 = load [p 1x1] %p.0, 1:1
    store [line 1x1] 39:6, 1:1, %23
    %25:8 = load [line 1x1] 0:6, 1:1
    store [p 1x1] %p.0, 1:1, %25
    again 1:1

after:
kernel k
  %p.0:32 = input [arg_p]
  %14:0 = loop
    %line.1:8 = carried 0:8
    %line.2:6 = carried 0:6
    %line.3:1 = carried 0:1
    %4:8 = load [line 1x1] %line.2, 1:1
    %5:8 = select %line.3, %4, 0:8
    store [line 1x1] %line.2, 1:1, %line.1
    %7:6 = add %line.2, 1:6
    %8:1 = eq %line.2, 37:6
    %9:6 = select %8, 0:6, %7
    %10:1 = eq %9, 0:6
    %11:1 = or %line.3, %10
    %12:8 = load [p 1x1] %p.0, 1:1
    store [p 1x1] %p.0, 1:1, %5
    next %line.1 = %12
    next %line.2 = %9
    next %line.3 = %11
    again 1:1
*/
