kernel void k(global uchar *p) { p[1] = 1; p[0] = 2; p[2] = 3; }

/* before:
kernel k
  %p.0:32 = input [arg_p]
  %1:32 = add %p.0, 1:32
  store [p 1x1] %1, 1:1, 1:8
  store [p 1x1] %p.0, 1:1, 2:8
  %4:32 = add %p.0, 2:32
  store [p 1x1] %4, 1:1, 3:8

after:
kernel k
  %p.0:32 = input [arg_p]
  store [p 3x1] %p.0, 7:3, 196866:24
*/
