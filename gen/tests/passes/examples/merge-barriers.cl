kernel void k(global uchar *p) {
    p[get_local_id(0)] = 1;
    barrier(CLK_GLOBAL_MEM_FENCE);
    barrier(CLK_GLOBAL_MEM_FENCE);
    *p = 2;
}

/* before:
kernel k
  %p.0:32 = input [arg_p]
  %1:8 = position [x]
  %2:32 = concat %1, 0:24
  %3:32 = add %p.0, %2
  store [p 1x1] %3, 1:1, 1:8
  barrier
  barrier
  store [p 1x1] %p.0, 1:1, 2:8

after:
kernel k
  %p.0:32 = input [arg_p]
  %1:8 = position [x]
  %2:32 = concat %1, 0:24
  %3:32 = add %p.0, %2
  store [p 1x1] %3, 1:1, 1:8
  barrier
  store [p 1x1] %p.0, 1:1, 2:8
*/
