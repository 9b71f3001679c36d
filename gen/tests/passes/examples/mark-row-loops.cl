// after: settle-masks analyse-addresses
kernel void k(global uint *p, int n) {
    int j = 0;
    do p[get_global_id(0) * n + j] = j; while (++j < n);
}

/* before:
kernel k
  %p.0:32 = input [arg_p]
  %n.1:32 = input [arg_n]
  %2:32 = head [base_0]
  %3:32 = position [x]
  %14:0 = loop
    %j.4:32 = carried 0:32
    %5:32 = add %2, %3
    %6:32 = mul [(False, False)] %5, %n.1
    %7:32 = add %6, %j.4
    %8:30 = slice [0] %7
    %9:32 = concat 0:2, %8
    %10:32 = add %p.0, %9
    store [p 1x4] %10, 1:1, %j.4
    %j.12:32 = add %j.4, 1:32
    %13:1 = slt %j.12, %n.1
    next %j.4 = %j.12
    again %13
addresses: interleaved

after:
kernel k
  %p.0:32 = input [arg_p]
  %n.1:32 = input [arg_n]
  %2:32 = head [base_0]
  %3:32 = position [x]
  %14:0 = loop [by rows]
    %j.4:32 = carried 0:32
    %5:32 = add %2, %3
    %6:32 = mul [(False, False)] %5, %n.1
    %7:32 = add %6, %j.4
    %8:30 = slice [0] %7
    %9:32 = concat 0:2, %8
    %10:32 = add %p.0, %9
    store [p 1x4] %10, 1:1, %j.4
    %j.12:32 = add %j.4, 1:32
    %13:1 = slt %j.12, %n.1
    next %j.4 = %j.12
    again %13
addresses: streaming
*/
