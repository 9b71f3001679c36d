__attribute__((reqd_work_group_size(2, 1, 1), num_simd_work_items(2)))
kernel void k(global uchar *p, global uchar *q) { p[get_local_id(0)] = *q; }

/* before:
kernel k
  %p.0:32 = input [arg_p]
  %q.1:32 = input [arg_q]
  %2:8 = load [q 1x1] %q.1, 1:1
  %3:1 = position [lane]
  %4:32 = concat %3, 0:31
  %5:32 = add %p.0, %4
  store [p 1x1] %5, 1:1, %2

after:
kernel k
  %p.0:32 = input [arg_p]
  %q.1:32 = input [arg_q]
  %2:8 = load [q 1x1] %q.1, 1:1
  %3:32 = add %p.0, 1:32
  store [p 1x1] %p.0, 1:1, %2
  store [p 1x1] %3, 1:1, %2
*/
