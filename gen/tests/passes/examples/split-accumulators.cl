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
  %15:0 = loop
    %sum.3:32 = carried 2147483648:32
    %sum.4:32 = carried 2147483648:32
    %sum.5:32 = carried 2147483648:32
    %6:3 = carried 0:3
    %sum.7:32 = carried 0:32
    %n.8:32 = carried %n.2
    %sum.9:32 = fadd [relaxed] %sum.7, %x.1
    %n.10:32 = add %n.8, 4294967295:32
    %11:1 = eq %n.10, 0:32
    %12:1 = xor %11, 1:1
    %13:2 = slice [0] %6
    %14:3 = concat 1:1, %13
    next %sum.7 = %sum.3
    next %n.8 = %n.10
    next %sum.5 = %sum.9
    next %sum.3 = %sum.4
    next %sum.4 = %sum.5
    next %6 = %14
    again %12
  %16:32 = result %15, %sum.9
  %17:32 = result %15, %sum.5
  %18:32 = result %15, %sum.4
  %sum.19:32 = result %15, %sum.3
  %20:3 = result %15, %6
  %29:0 = loop
    %21:3 = carried %20
    %22:2 = slice [1] %21
    %23:3 = concat %22, 0:1
    %sum.24:32 = carried %16
    %sum.25:32 = carried %17
    %sum.26:32 = carried %18
    %27:32 = fadd %sum.24, %sum.25
    %28:1 = slice [1] %21
    next %21 = %23
    next %sum.24 = %27
    next %sum.25 = %sum.26
    next %sum.26 = %sum.19
    again %28
  %sum.30:32 = result %29, %27
  store [p 1x4] %p.0, 1:1, %sum.30
*/
