kernel void k(global uchar *p, uchar a) {
    uchar own[4];
    own[get_local_id(0)] = 1;
    *p = own[a];
}

/* before:
kernel k
  %p.0:32 = input [arg_p]
  %a.1:8 = input [arg_a]
  %2:32 = position [x]
  %3:32 = add %2, 4194304:32
  %4:2 = slice [0] %3
  store [own 1x1] %4, 1:1, 1:8
  %6:32 = concat %a.1, 0:24
  %7:32 = add %6, 4194304:32
  %8:2 = slice [0] %7
  %9:8 = load [own 1x1] %8, 1:1
  store [p 1x1] %p.0, 1:1, %9

after:
kernel k
  %p.0:32 = input [arg_p]
  %a.1:8 = input [arg_a]
  %2:32 = position [x]
  %3:32 = add %2, 4194304:32
  %4:2 = slice [0] %3
  %copy of own.5:1 = borrow [0]
  store [own 1x1] %4, 1:1, 1:8, %copy of own.5
  %7:32 = concat %a.1, 0:24
  %8:32 = add %7, 4194304:32
  %9:2 = slice [0] %8
  %10:8 = load [own 1x1] %9, 1:1, %copy of own.5
  give_back [0] %copy of own.5
  store [p 1x1] %p.0, 1:1, %10
*/
