__attribute__((reqd_work_group_size(1, 1, 1)))
kernel void k(global uchar *p, uchar a) {
    uchar pair[2];
    pair[get_local_id(0)] = a;
    *p = pair[0];
}

/* before:
kernel k
  %p.0:32 = input [arg_p]
  %a.1:8 = input [arg_a]
  store [pair 1x1] 0:1, 1:1, %a.1
  %3:8 = load [pair 1x1] 0:1, 1:1
  store [p 1x1] %p.0, 1:1, %3

after:
kernel k
  %p.0:32 = input [arg_p]
  %a.1:8 = input [arg_a]
  store [p 1x1] %p.0, 1:1, %a.1
*/
