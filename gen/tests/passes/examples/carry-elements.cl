// options: -fp-relaxed
// after: relax-floats settle-masks
kernel void k(global float2 *p, float2 x, uint n) {
    float2 sum = 0;
    do sum += x; while (--n);
    *p = sum;
}

/* before:
kernel k
  %p.0:32 = input [arg_p]
  %x.1:64 = input [arg_x]
  %n.2:32 = input [arg_n]
  %15:0 = loop
    %sum.3:64 = carried 0:64
    %n.4:32 = carried %n.2
    %5:32 = slice [0] %sum.3
    %6:32 = slice [32] %sum.3
    %7:32 = slice [0] %x.1
    %8:32 = slice [32] %x.1
    %9:32 = fadd [relaxed] %5, %7
    %10:32 = fadd [relaxed] %6, %8
    %sum.11:64 = concat %9, %10
    %n.12:32 = add %n.4, 4294967295:32
    %13:1 = eq %n.12, 0:32
    %14:1 = xor %13, 1:1
    next %sum.3 = %sum.11
    next %n.4 = %n.12
    again %14
  %sum.16:64 = result %15, %sum.11
  store [p 1x8] %p.0, 1:1, %sum.16

after:
kernel k
  %p.0:32 = input [arg_p]
  %x.1:64 = input [arg_x]
  %n.2:32 = input [arg_n]
  %13:0 = loop
    %sum.3:32 = carried 0:32
    %sum.4:32 = carried 0:32
    %n.5:32 = carried %n.2
    %6:32 = slice [0] %x.1
    %7:32 = slice [32] %x.1
    %8:32 = fadd [relaxed] %sum.3, %6
    %9:32 = fadd [relaxed] %sum.4, %7
    %n.10:32 = add %n.5, 4294967295:32
    %11:1 = eq %n.10, 0:32
    %12:1 = xor %11, 1:1
    next %n.5 = %n.10
    next %sum.3 = %8
    next %sum.4 = %9
    again %12
  %sum.14:32 = result %13, %8
  %sum.15:32 = result %13, %9
  %sum.16:64 = concat %sum.14, %sum.15
  store [p 1x8] %p.0, 1:1, %sum.16
*/
