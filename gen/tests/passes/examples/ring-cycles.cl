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
  %19:0 = loop
    %oldest of a.3:2 = carried 0:2
    %a is full.4:1 = carried 0:1
    %5:4 = concat 0:2, %oldest of a.3
    %6:32 = load [a 1x4] %5, 1:1
    %a.7:32 = select %a is full.4, %6, 0:32
    %n.8:32 = carried %n.2
    %sum.9:32 = fadd %a.7, %x.1
    %n.10:32 = add %n.8, 4294967295:32
    %11:1 = eq %n.10, 0:32
    %12:1 = xor %11, 1:1
    store [a 1x4] %5, 1:1, %sum.9
    %14:2 = add %oldest of a.3, 1:2
    %15:1 = eq %oldest of a.3, 2:2
    %16:2 = select %15, 0:2, %14
    %17:1 = eq %16, 0:2
    %18:1 = or %a is full.4, %17
    next %n.8 = %n.10
    next %oldest of a.3 = %16
    next %a is full.4 = %18
    again %12
  %sum.20:32 = result %19, %sum.9
  store [p 1x4] %p.0, 1:1, %sum.20
*/
