__attribute__((reqd_work_group_size(4, 1, 1)))
kernel void k(global uchar *p) {
    uchar other = get_local_id(0) ^ 1;
    p[other] = 1;
    barrier(CLK_GLOBAL_MEM_FENCE);
    *p = other;
}

/* before:
kernel k
  %p.0:32 = input [arg_p]
  %1:2 = position [x]
  %2:32 = concat %1, 0:30
  %other.3:32 = xor %2, 1:32
  %other.4:8 = slice [0] %other.3
  %5:32 = concat %other.4, 0:24
  %6:32 = add %p.0, %5
  store [p 1x1] %6, 1:1, 1:8
  barrier
  store [p 1x1] %p.0, 1:1, %other.4

after:
kernel k
  %p.0:32 = input [arg_p]
  %1:2 = position [x]
  %2:32 = concat %1, 0:30
  %other.3:32 = xor %2, 1:32
  %other.4:8 = slice [0] %other.3
  %5:32 = concat %other.4, 0:24
  %6:32 = add %p.0, %5
  store [p 1x1] %6, 1:1, 1:8
  barrier
  %9:2 = position [x]
  %10:32 = concat %9, 0:30
  %other.11:32 = xor %10, 1:32
  %other.12:8 = slice [0] %other.11
  store [p 1x1] %p.0, 1:1, %other.12
*/
