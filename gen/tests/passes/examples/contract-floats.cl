// options: -fpc
// after: settle-masks
kernel void k(global float *restrict p, global float *restrict out, int n) {
    float sum = 0;
    for (int i = 0; i < n; i++) sum += p[i] * p[0] - p[1] * p[2] + (p[3] - p[4]);
    *out = sum;
}

/* before:
kernel k
  %p.0:32 = input [arg_p]
  %out.1:32 = input [arg_out]
  %n.2:32 = input [arg_n]
  %3:1 = slt 0:32, %n.2
  %36:0 = loop
    %sum.4:32 = carried 0:32
    %i.5:32 = carried 0:32
    %6:30 = slice [0] %i.5
    %7:32 = concat 0:2, %6
    %8:32 = add %p.0, %7
    %9:32 = load [p 1x4] %8, %3
    %10:32 = load [p 1x4] %p.0, %3
    %11:32 = fmul %9, %10
    %12:32 = add %p.0, 4:32
    %13:32 = load [p 1x4] %12, %3
    %14:32 = add %p.0, 8:32
    %15:32 = load [p 1x4] %14, %3
    %16:32 = fmul %13, %15
    %17:31 = slice [0] %16
    %18:1 = slice [31] %16
    %19:1 = xor %18, 1:1
    %20:32 = concat %17, %19
    %21:32 = fadd %11, %20
    %22:32 = add %p.0, 12:32
    %23:32 = load [p 1x4] %22, %3
    %24:32 = add %p.0, 16:32
    %25:32 = load [p 1x4] %24, %3
    %26:31 = slice [0] %25
    %27:1 = slice [31] %25
    %28:1 = xor %27, 1:1
    %29:32 = concat %26, %28
    %30:32 = fadd %23, %29
    %31:32 = fadd %21, %30
    %sum.32:32 = fadd %sum.4, %31
    %i.33:32 = add %i.5, 1:32
    %34:1 = slt %i.33, %n.2
    %35:1 = and %3, %34
    next %sum.4 = %sum.32
    next %i.5 = %i.33
    again %35
  %sum.37:32 = result %36, %sum.32
  %38:32 = select %3, %sum.37, 0:32
  store [out 1x4] %out.1, 1:1, %38

after:
kernel k
  %p.0:32 = input [arg_p]
  %out.1:32 = input [arg_out]
  %n.2:32 = input [arg_n]
  %3:1 = slt 0:32, %n.2
  %33:0 = loop
    %sum.4:32 = carried 0:32
    %i.5:32 = carried 0:32
    %6:30 = slice [0] %i.5
    %7:32 = concat 0:2, %6
    %8:32 = add %p.0, %7
    %9:32 = load [p 1x4] %8, %3
    %10:32 = load [p 1x4] %p.0, %3
    %11:32 = add %p.0, 4:32
    %12:32 = load [p 1x4] %11, %3
    %13:32 = add %p.0, 8:32
    %14:32 = load [p 1x4] %13, %3
    %15:32 = add %p.0, 12:32
    %16:32 = load [p 1x4] %15, %3
    %17:32 = add %p.0, 16:32
    %18:32 = load [p 1x4] %17, %3
    %19:31 = slice [0] %18
    %20:1 = slice [31] %18
    %21:1 = xor %20, 1:1
    %22:32 = concat %19, %21
    %23:32 = fadd %16, %22
    %24:31 = slice [0] %12
    %25:1 = slice [31] %12
    %26:1 = xor %25, 1:1
    %27:32 = concat %24, %26
    %28:32 = fsum %9, %10, %27, %14, %23
    %sum.29:32 = fadd %sum.4, %28
    %i.30:32 = add %i.5, 1:32
    %31:1 = slt %i.30, %n.2
    %32:1 = and %3, %31
    next %sum.4 = %sum.29
    next %i.5 = %i.30
    again %32
  %sum.34:32 = result %33, %sum.29
  %35:32 = select %3, %sum.34, 0:32
  store [out 1x4] %out.1, 1:1, %35
*/
