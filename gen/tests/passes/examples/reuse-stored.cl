kernel void k(global uchar *p, uint n) {
    uint i = 0;
    do p[i + 1] = ~p[i]; while (++i != n);
}

/* before:
kernel k
  %p.0:32 = input [arg_p]
  %n.1:32 = input [arg_n]
  %15:0 = loop
    %2:1 = carried 1:1
    %i.3:32 = carried 0:32
    %4:32 = add %p.0, %i.3
    %5:8 = load [p 1x1] %4, %2
    %6:32 = concat %5, 0:24
    %7:32 = xor %6, 4294967295:32
    %8:8 = slice [0] %7
    %i.9:32 = add %i.3, 1:32
    %10:32 = add %p.0, %i.9
    store [p 1x1] %10, %2, %8
    %12:1 = eq %i.9, %n.1
    %13:1 = xor %12, 1:1
    %14:1 = and %2, %13
    next %2 = %14
    next %i.3 = %i.9
    again %14

after:
kernel k
  %p.0:32 = input [arg_p]
  %n.1:32 = input [arg_n]
  %20:0 = loop
    %2:1 = carried 1:1
    %i.3:32 = carried 0:32
    %4:32 = add %p.0, %i.3
    %p.5:8 = carried 0:8
    %p.6:1 = carried 0:1
    %7:1 = xor %p.6, 1:1
    %8:1 = and %2, %7
    %9:8 = load [p 1x1] %4, %8
    %10:8 = select %p.6, %p.5, %9
    %11:32 = concat %10, 0:24
    %12:32 = xor %11, 4294967295:32
    %13:8 = slice [0] %12
    %i.14:32 = add %i.3, 1:32
    %15:32 = add %p.0, %i.14
    store [p 1x1] %15, %2, %13
    %17:1 = eq %i.14, %n.1
    %18:1 = xor %17, 1:1
    %19:1 = and %2, %18
    next %2 = %19
    next %i.3 = %i.14
    next %p.5 = %13
    next %p.6 = 1:1
    again %19
*/
