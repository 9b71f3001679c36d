// options: -fp-relaxed --clock=25
// after: relax-floats settle-masks
kernel void k(global float *p, float x, uint n) {
    float sum = 0;
    do sum += x; while (--n);
    *p = sum;
}

/* before:
kernel k
  %p.0:32 = input [arg_p]
  %x.1:32 = input [arg_x]
  %n.2:32 = input [arg_n]
  %9:0 = loop
    %sum.3:32 = carried 0:32
    %n.4:32 = carried %n.2
    %sum.5:32 = fadd [relaxed] %sum.3, %x.1
    %n.6:32 = add %n.4, 4294967295:32
    %7:1 = eq %n.6, 0:32
    %8:1 = xor %7, 1:1
    next %sum.3 = %sum.5
    next %n.4 = %n.6
    again %8
  %sum.10:32 = result %9, %sum.5
  store [p 1x4] %p.0, 1:1, %sum.10

after:
kernel k
  %p.0:32 = input [arg_p]
  %x.1:32 = input [arg_x]
  %n.2:32 = input [arg_n]
  %20:0 = loop
    %partial sum.3:4 = carried 0:4
    %partial sum.4:1 = carried 0:1
    %5:6 = concat 0:2, %partial sum.3
    %6:32 = load [partial sum 1x4] %5, 1:1
    %sum.7:32 = select %partial sum.4, %6, 2147483648:32
    %n.8:32 = carried %n.2
    %sum.9:32 = fadd [relaxed] %sum.7, %x.1
    %n.10:32 = add %n.8, 4294967295:32
    %11:1 = eq %n.10, 0:32
    %12:1 = xor %11, 1:1
    %13:32 = select %11, 0:32, %sum.9
    store [partial sum 1x4] %5, 1:1, %13
    %15:4 = add %partial sum.3, 1:4
    %16:1 = eq %partial sum.3, 10:4
    %17:4 = select %16, 0:4, %15
    %18:1 = eq %17, 0:4
    %19:1 = or %partial sum.4, %18
    next %n.8 = %n.10
    next %partial sum.3 = %17
    next %partial sum.4 = %19
    again %12
  %21:4 = result %20, %17
  %22:1 = result %20, %19
  %23:32 = result %20, %sum.9
  %24:1 = eq %21, 0:4
  %25:1 = xor %24, 1:1
  %26:1 = or %22, %25
  %27:4 = select %22, %21, 0:4
  %39:0 = loop
    %28:4 = carried %27
    %sum.29:32 = carried %23
    %30:4 = add %28, 1:4
    %31:1 = eq %28, 10:4
    %32:4 = select %31, 0:4, %30
    %33:6 = concat 0:2, %28
    %34:32 = load [partial sum 1x4] %33, %26
    %35:32 = fadd %sum.29, %34
    %36:1 = eq %32, %21
    %37:1 = xor %36, 1:1
    %38:1 = and %26, %37
    next %28 = %32
    next %sum.29 = %35
    again %38
  %40:32 = result %39, %35
  %sum.41:32 = select %26, %40, %23
  store [p 1x4] %p.0, 1:1, %sum.41
*/
