// options: -fp-relaxed
kernel void k(global float *p) { p[0] *= p[1]; }

/* before:
kernel k
  %p.0:32 = input [arg_p]
  %1:32 = add %p.0, 4:32
  %2:32 = load [p 1x4] %1, 1:1
  %3:32 = load [p 1x4] %p.0, 1:1
  %4:32 = fmul %3, %2
  store [p 1x4] %p.0, 1:1, %4

after:
kernel k
  %p.0:32 = input [arg_p]
  %1:32 = add %p.0, 4:32
  %2:32 = load [p 1x4] %1, 1:1
  %3:32 = load [p 1x4] %p.0, 1:1
  %4:32 = fmul [relaxed] %3, %2
  store [p 1x4] %p.0, 1:1, %4
*/
