kernel void k(global int *restrict p, int n) {
    int pair[2];
    for (int i = 0; i < 2; i++) pair[i] = n >> i;
    *p = pair[0] + pair[1];
}

/* before:
kernel k
  %p.0:32 = input [arg_p]
  %n.1:32 = input [arg_n]
  %15:0 = loop
    %2:1 = carried 1:1
    %i.3:32 = carried 0:32
    %4:5 = slice [0] %i.3
    %5:32 = concat %4, 0:27
    %6:32 = ashr %n.1, %5
    %7:30 = slice [0] %i.3
    %8:32 = concat 0:2, %7
    %9:32 = add %8, 4194304:32
    %10:3 = slice [0] %9
    store [pair 1x4] %10, %2, %6
    %i.12:32 = add %i.3, 1:32
    %13:1 = slt %i.12, 2:32
    %14:1 = and %2, %13
    next %2 = %14
    next %i.3 = %i.12
    again %14
  %16:32 = load [pair 1x4] 0:3, 1:1
  %17:32 = load [pair 1x4] 4:3, 1:1
  %18:32 = add %16, %17
  store [p 1x4] %p.0, 1:1, %18

after:
kernel k
  %p.0:32 = input [arg_p]
  %n.1:32 = input [arg_n]
  store [pair 1x4] 0:3, 1:1, %n.1
  %3:31 = slice [1] %n.1
  %4:32 = sext %3
  store [pair 1x4] 4:3, 1:1, %4
  %6:32 = load [pair 1x4] 0:3, 1:1
  %7:32 = load [pair 1x4] 4:3, 1:1
  %8:32 = add %6, %7
  store [p 1x4] %p.0, 1:1, %8
*/
