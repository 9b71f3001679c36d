// after: settle-masks
kernel void k(global uint *p, uint n) {
    uint hash = 0;
    do {
        uint m = n;
        do hash = (hash ^ m) + n; while (--m);
    } while (--n);
    *p = hash;
}

/* before:
kernel k
  %p.0:32 = input [arg_p]
  %n.1:32 = input [arg_n]
  %16:0 = loop
    %hash.2:32 = carried 0:32
    %n.3:32 = carried %n.1
    %11:0 = loop
      %m.4:32 = carried %n.3
      %hash.5:32 = carried %hash.2
      %6:32 = xor %hash.5, %m.4
      %hash.7:32 = add %6, %n.3
      %m.8:32 = add %m.4, 4294967295:32
      %9:1 = eq %m.8, 0:32
      %10:1 = xor %9, 1:1
      next %m.4 = %m.8
      next %hash.5 = %hash.7
      again %10
    %hash.12:32 = result %11, %hash.7
    %n.13:32 = add %n.3, 4294967295:32
    %14:1 = eq %n.13, 0:32
    %15:1 = xor %14, 1:1
    next %hash.2 = %hash.12
    next %n.3 = %n.13
    again %15
  %hash.17:32 = result %16, %hash.12
  store [p 1x4] %p.0, 1:1, %hash.17

after:
kernel k
  %p.0:32 = input [arg_p]
  %n.1:32 = input [arg_n]
  %16:0 = loop
    %2:1 = carried 1:1
    %n.3:32 = carried %n.1
    %11:0 = loop
      %m.4:32 = carried %n.3
      %hash.5:32 = carried 0:32, %2
      %6:32 = xor %hash.5, %m.4
      %hash.7:32 = add %6, %n.3
      %m.8:32 = add %m.4, 4294967295:32
      %9:1 = eq %m.8, 0:32
      %10:1 = xor %9, 1:1
      next %m.4 = %m.8
      next %hash.5 = %hash.7
      again %10
    %hash.12:32 = result %11, %hash.7
    %n.13:32 = add %n.3, 4294967295:32
    %14:1 = eq %n.13, 0:32
    %15:1 = xor %14, 1:1
    next %2 = 0:1
    next %n.3 = %n.13
    again %15
  %hash.17:32 = result %16, %hash.12
  store [p 1x4] %p.0, 1:1, %hash.17
*/
