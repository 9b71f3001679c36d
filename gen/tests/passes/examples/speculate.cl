// after: settle-masks analyse-addresses
kernel void k(global uchar *restrict p, global uchar *restrict q) {
    do *p++ = 1; while (*q++);
}

/* before:
kernel k
  %p.0:32 = input [arg_p]
  %q.1:32 = input [arg_q]
  %10:0 = loop
    %q.2:32 = carried %q.1
    %p.3:32 = carried %p.0
    %p.4:32 = add %p.3, 1:32
    store [p 1x1] %p.3, 1:1, 1:8
    %q.6:32 = add %q.2, 1:32
    %7:8 = load [q 1x1] %q.2, 1:1
    %8:1 = eq %7, 0:8
    %9:1 = xor %8, 1:1
    next %q.2 = %q.6
    next %p.3 = %p.4
    again %9
addresses: streaming streaming

after:
kernel k
  %p.0:32 = input [arg_p]
  %q.1:32 = input [arg_q]
  %16:0 = loop
    %exit test.2:1 = carried 1:1
    %q.3:32 = carried %q.1
    %p.4:32 = carried %p.0
    %p.5:32 = add %p.4, 1:32
    store [p 1x1] %p.4, %exit test.2, 1:8
    %q.7:32 = add %q.3, 1:32
    %8:9 = load [q 1x1] %q.3, 1:1
    %9:1 = slice [8] %8
    %10:1 = and %9, %exit test.2
    fault [1] %10
    %12:8 = slice [0] %8
    %13:1 = eq %12, 0:8
    %14:1 = xor %13, 1:1
    %15:1 = and %14, %exit test.2
    next %q.3 = %q.7
    next %p.4 = %p.5
    next %exit test.2 = %15
    again %15
addresses: streaming streaming
*/
