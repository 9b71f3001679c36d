// after: settle-masks
kernel void k(global uint *p, uint n) {
    uint sum = 0;
    do {
        uint m = n;
        do sum += m; while (--m);
    } while (--n);
    *p = sum;
}

/* before:
kernel k
  %p.0:32 = input [arg_p]
  %n.1:32 = input [arg_n]
  %15:0 = loop
    %sum.2:32 = carried 0:32
    %n.3:32 = carried %n.1
    %10:0 = loop
      %m.4:32 = carried %n.3
      %sum.5:32 = carried %sum.2
      %sum.6:32 = add %sum.5, %m.4
      %m.7:32 = add %m.4, 4294967295:32
      %8:1 = eq %m.7, 0:32
      %9:1 = xor %8, 1:1
      next %m.4 = %m.7
      next %sum.5 = %sum.6
      again %9
    %sum.11:32 = result %10, %sum.6
    %n.12:32 = add %n.3, 4294967295:32
    %13:1 = eq %n.12, 0:32
    %14:1 = xor %13, 1:1
    next %sum.2 = %sum.11
    next %n.3 = %n.12
    again %14
  %sum.16:32 = result %15, %sum.11
  store [p 1x4] %p.0, 1:1, %sum.16

after:
kernel k
  %p.0:32 = input [arg_p]
  %n.1:32 = input [arg_n]
  %16:0 = loop
    %sum.2:32 = carried 0:32
    %n.3:32 = carried %n.1
    %10:0 = loop
      %m.4:32 = carried %n.3
      %sum.5:32 = carried 0:32
      %sum.6:32 = add %sum.5, %m.4
      %m.7:32 = add %m.4, 4294967295:32
      %8:1 = eq %m.7, 0:32
      %9:1 = xor %8, 1:1
      next %m.4 = %m.7
      next %sum.5 = %sum.6
      again %9
    %11:32 = result %10, %sum.6
    %sum.12:32 = add %sum.2, %11
    %n.13:32 = add %n.3, 4294967295:32
    %14:1 = eq %n.13, 0:32
    %15:1 = xor %14, 1:1
    next %sum.2 = %sum.12
    next %n.3 = %n.13
    again %15
  %sum.17:32 = result %16, %sum.12
  store [p 1x4] %p.0, 1:1, %sum.17
*/
