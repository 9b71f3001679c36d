// after: settle-masks
kernel void k(global float4 *restrict a, global float *restrict out) {
    float4 r = a[get_global_id(0)];
    out[get_global_id(0)] = r.x < 0 ? r.y / r.z : r.x < 1 ? r.z / r.w : r.w / r.y;
}

/* before:
kernel k
  %a.0:32 = input [arg_a]
  %out.1:32 = input [arg_out]
  %2:32 = head [base_0]
  %3:32 = position [x]
  %4:32 = add %2, %3
  %5:28 = slice [0] %4
  %6:32 = concat 0:4, %5
  %7:32 = add %a.0, %6
  %r.8:128 = load [a 1x16] %7, 1:1
  %9:32 = slice [0] %r.8
  %10:32 = slice [32] %r.8
  %11:32 = slice [64] %r.8
  %12:32 = slice [96] %r.8
  %13:4 = fcmp %9, 0:32
  %14:1 = slice [2] %13
  %15:1 = xor %14, 1:1
  %16:32 = fdiv %10, %11
  %17:4 = fcmp %9, 1065353216:32
  %18:1 = slice [2] %17
  %19:1 = and %15, %18
  %20:32 = fdiv %11, %12
  %21:32 = fdiv %12, %10
  %22:32 = select %19, %20, %21
  %23:32 = select %14, %16, %22
  %24:30 = slice [0] %4
  %25:32 = concat 0:2, %24
  %26:32 = add %out.1, %25
  store [out 1x4] %26, 1:1, %23

after:
kernel k
  %a.0:32 = input [arg_a]
  %out.1:32 = input [arg_out]
  %2:32 = head [base_0]
  %3:32 = position [x]
  %4:32 = add %2, %3
  %5:28 = slice [0] %4
  %6:32 = concat 0:4, %5
  %7:32 = add %a.0, %6
  %r.8:128 = load [a 1x16] %7, 1:1
  %9:32 = slice [0] %r.8
  %10:32 = slice [32] %r.8
  %11:32 = slice [64] %r.8
  %12:32 = slice [96] %r.8
  %13:4 = fcmp %9, 0:32
  %14:1 = slice [2] %13
  %15:1 = xor %14, 1:1
  %16:4 = fcmp %9, 1065353216:32
  %17:1 = slice [2] %16
  %18:1 = and %15, %17
  %19:30 = slice [0] %4
  %20:32 = concat 0:2, %19
  %21:32 = add %out.1, %20
  %22:32 = select %18, %11, %12
  %23:32 = select %18, %12, %10
  %24:32 = select %14, %10, %22
  %25:32 = select %14, %11, %23
  %26:32 = fdiv %24, %25
  store [out 1x4] %21, 1:1, %26
*/
