kernel void k(global uint *p, uint n) {
    if (get_local_id(0) == 0)
        do p[n] = n; while (--n);
}

/* before:
kernel k
  %p.0:32 = input [arg_p]
  %n.1:32 = input [arg_n]
  %2:32 = position [x]
  %3:1 = eq %2, 0:32
  %14:0 = loop
    %4:1 = carried %3
    %n.5:32 = carried %n.1
    %6:30 = slice [0] %n.5
    %7:32 = concat 0:2, %6
    %8:32 = add %p.0, %7
    store [p 1x4] %8, %4, %n.5
    %n.10:32 = add %n.5, 4294967295:32
    %11:1 = eq %n.10, 0:32
    %12:1 = xor %11, 1:1
    %13:1 = and %4, %12
    next %4 = %13
    next %n.5 = %n.10
    again %13

after:
kernel k
  %p.0:32 = input [arg_p]
  %n.1:32 = input [arg_n]
  %2:32 = position [x]
  %3:1 = eq %2, 0:32
  %14:0 = loop [lone]
    %4:1 = carried %3
    %n.5:32 = carried %n.1
    %6:30 = slice [0] %n.5
    %7:32 = concat 0:2, %6
    %8:32 = add %p.0, %7
    store [p 1x4] %8, %4, %n.5
    %n.10:32 = add %n.5, 4294967295:32
    %11:1 = eq %n.10, 0:32
    %12:1 = xor %11, 1:1
    %13:1 = and %4, %12
    next %4 = %13
    next %n.5 = %n.10
    again %13
*/
