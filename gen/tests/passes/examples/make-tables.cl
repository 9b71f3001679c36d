kernel void k(global int *restrict p, int n) {
    char squares[5];
    for (int i = 0; i < 5; i++) squares[i] = i * i;
    *p = squares[n];
}

/* before:
kernel k
  %p.0:32 = input [arg_p]
  %n.1:32 = input [arg_n]
  %12:0 = loop
    %2:1 = carried 1:1
    %i.3:32 = carried 0:32
    %4:32 = mul [(False, False)] %i.3, %i.3
    %5:8 = slice [0] %4
    %6:32 = add %i.3, 4194304:32
    %7:3 = slice [0] %6
    store [squares 1x1] %7, %2, %5
    %i.9:32 = add %i.3, 1:32
    %10:1 = slt %i.9, 5:32
    %11:1 = and %2, %10
    next %2 = %11
    next %i.3 = %i.9
    again %11
  %13:32 = add %n.1, 4194304:32
  %14:3 = slice [0] %13
  %15:8 = load [squares 1x1] %14, 1:1
  %16:32 = sext %15
  store [p 1x4] %p.0, 1:1, %16

after:
kernel k
  %p.0:32 = input [arg_p]
  %n.1:32 = input [arg_n]
  %2:32 = add %n.1, 4194304:32
  %3:3 = slice [0] %2
  %4:8 = load [squares 1x1] %3, 1:1
  %5:32 = sext %4
  store [p 1x4] %p.0, 1:1, %5
*/
