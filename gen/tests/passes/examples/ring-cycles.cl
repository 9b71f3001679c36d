// after: settle-masks
kernel void k(global float *p, float x, uint n) {
    float a = 0, b = 0, c = 0;
    do {
        float sum = a + x;
        a = b, b = c, c = sum;
    } while (--n);
    *p = c;
}

/* before:
kernel k
  %p.0:32 = input [arg_p]
  %x.1:32 = input [arg_x]
  %n.2:32 = input [arg_n]
  %11:0 = loop
    %c.3:32 = carried 0:32
    %b.4:32 = carried 0:32
    %a.5:32 = carried 0:32
    %n.6:32 = carried %n.2
    %sum.7:32 = fadd %a.5, %x.1
    %n.8:32 = add %n.6, 4294967295:32
    %9:1 = eq %n.8, 0:32
    %10:1 = xor %9, 1:1
    next %c.3 = %sum.7
    next %b.4 = %c.3
    next %a.5 = %b.4
    next %n.6 = %n.8
    again %10
  %sum.12:32 = result %11, %sum.7
  store [p 1x4] %p.0, 1:1, %sum.12

after:
kernel k
  %p.0:32 = input [arg_p]
  %x.1:32 = input [arg_x]
  %n.2:32 = input [arg_n]
  %16:0 = loop
    %a.3:2 = carried 0:2
    %a.4:1 = carried 0:1
    %5:1 = eq %a.3, 2:2
    %6:2 = add %a.3, 1:2
    %7:2 = select %5, 0:2, %6
    %8:1 = or %a.4, %5
    %a.9:32 = lagged [3] 0:32, %a.3
    %a.10:32 = select %a.4, %a.9, 0:32
    %n.11:32 = carried %n.2
    %sum.12:32 = fadd %a.10, %x.1
    %n.13:32 = add %n.11, 4294967295:32
    %14:1 = eq %n.13, 0:32
    %15:1 = xor %14, 1:1
    next %n.11 = %n.13
    next %a.3 = %7
    next %a.4 = %8
    next %a.9 = %sum.12
    again %15
  %sum.17:32 = result %16, %sum.12
  store [p 1x4] %p.0, 1:1, %sum.17
*/
