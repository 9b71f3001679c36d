// after: settle-masks
kernel void k(global float *restrict a, global float *restrict out, int n) {
    float x = a[get_global_id(0)];
    for (int i = 0; i < n; i++) out[i] = i * sqrt(x);
}

/* before:
kernel k
  %a.0:32 = input [arg_a]
  %out.1:32 = input [arg_out]
  %n.2:32 = input [arg_n]
  %3:32 = head [base_0]
  %4:32 = position [x]
  %5:32 = add %3, %4
  %6:30 = slice [0] %5
  %7:32 = concat 0:2, %6
  %8:32 = add %a.0, %7
  %x.9:32 = load [a 1x4] %8, 1:1
  %10:1 = slt 0:32, %n.2
  %22:0 = loop
    %i.11:32 = carried 0:32
    %12:32 = itof [True] %i.11
    %13:32 = fsqrt %x.9
    %14:32 = fmul %12, %13
    %15:30 = slice [0] %i.11
    %16:32 = concat 0:2, %15
    %17:32 = add %out.1, %16
    store [out 1x4] %17, %10, %14
    %i.19:32 = add %i.11, 1:32
    %20:1 = slt %i.19, %n.2
    %21:1 = and %10, %20
    next %i.11 = %i.19
    again %21

after:
kernel k
  %a.0:32 = input [arg_a]
  %out.1:32 = input [arg_out]
  %n.2:32 = input [arg_n]
  %3:32 = head [base_0]
  %4:32 = position [x]
  %5:32 = add %3, %4
  %6:30 = slice [0] %5
  %7:32 = concat 0:2, %6
  %8:32 = add %a.0, %7
  %x.9:32 = load [a 1x4] %8, 1:1
  %10:1 = slt 0:32, %n.2
  %11:32 = fsqrt %x.9
  %22:0 = loop
    %i.12:32 = carried 0:32
    %13:32 = itof [True] %i.12
    %14:32 = fmul %13, %11
    %15:30 = slice [0] %i.12
    %16:32 = concat 0:2, %15
    %17:32 = add %out.1, %16
    store [out 1x4] %17, %10, %14
    %i.19:32 = add %i.12, 1:32
    %20:1 = slt %i.19, %n.2
    %21:1 = and %10, %20
    next %i.12 = %i.19
    again %21
*/
