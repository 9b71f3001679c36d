kernel void k(global uchar *restrict p, global uchar *restrict q, uchar a) {
    if (a & 1) *p = 7, *q = 1;
    if (a & 2) *p = a, q[9] = *p;
}

/* before:
kernel k
  %p.0:32 = input [arg_p]
  %q.1:32 = input [arg_q]
  %a.2:8 = input [arg_a]
  %3:1 = slice [0] %a.2
  store [p 1x1] %p.0, %3, 7:8
  store [q 1x1] %q.1, %3, 1:8
  %6:1 = slice [1] %a.2
  %7:2 = concat 0:1, %6
  %8:1 = eq %7, 0:2
  %9:1 = xor %8, 1:1
  store [p 1x1] %p.0, %9, %a.2
  %11:32 = add %q.1, 9:32
  store [q 1x1] %11, %9, %a.2

after:
kernel k
  %p.0:32 = input [arg_p]
  %q.1:32 = input [arg_q]
  %a.2:8 = input [arg_a]
  %3:1 = slice [0] %a.2
  store [q 1x1] %q.1, %3, 1:8
  %5:1 = slice [1] %a.2
  %6:2 = concat 0:1, %5
  %7:1 = eq %6, 0:2
  %8:1 = xor %7, 1:1
  %9:1 = or %3, %8
  %10:8 = select %7, 7:8, %a.2
  store [p 1x1] %p.0, %9, %10
  %12:32 = add %q.1, 9:32
  store [q 1x1] %12, %8, %a.2
*/
