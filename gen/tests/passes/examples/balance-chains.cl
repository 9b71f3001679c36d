// options: -fp-relaxed
// after: relax-floats
kernel void k(global float *p, float a, float b, float c, float d) { *p = a + b + c + d; }

/* before:
kernel k
  %p.0:32 = input [arg_p]
  %a.1:32 = input [arg_a]
  %b.2:32 = input [arg_b]
  %c.3:32 = input [arg_c]
  %d.4:32 = input [arg_d]
  %5:32 = fadd [relaxed] %a.1, %b.2
  %6:32 = fadd [relaxed] %5, %c.3
  %7:32 = fadd [relaxed] %6, %d.4
  store [p 1x4] %p.0, 1:1, %7

after:
kernel k
  %p.0:32 = input [arg_p]
  %a.1:32 = input [arg_a]
  %b.2:32 = input [arg_b]
  %c.3:32 = input [arg_c]
  %d.4:32 = input [arg_d]
  %5:32 = fadd [relaxed] %a.1, %b.2
  %6:32 = fadd [relaxed] %c.3, %d.4
  %7:32 = fadd [relaxed] %5, %6
  store [p 1x4] %p.0, 1:1, %7
*/
