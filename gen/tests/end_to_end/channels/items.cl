// NDRange kernels at the ends of channels. Each turns NAME_in into NAME_out.
#include "ports.h"

PORTS(grid);
__kernel void grid(void) {
    int v = GET(grid_in);
    while (v > 9) v -= 7;
    PUT(grid_out, v + 100 * get_global_id(0) + 10000 * get_global_id(1));
}

PORTS(twice);
__kernel void twice(void) {
    int id = get_global_id(0), v = GET(twice_in);
    if (v & 1) PUT(twice_out, id);
    if (id & 2) v *= GET(twice_in);
    PUT(twice_out, v);
}

PORTS(looped);
__kernel void looped(void) {
    int id = get_global_id(0);
    for (int j = 0; j < (id & 3); j++) PUT(looped_out, GET(looped_in) + 1000 * id);
}

PORTS(around);
__kernel void around(void) {
    int id = get_global_id(0), length = GET(around_in) & 3;
    PUT(around_out, id);
    for (int j = 0; j < length; j++) {
        PUT(around_out, -j);
        for (int k = 0; k <= j; k++) PUT(around_out, GET(around_in));
    }
}

PORTS(backwards);
__attribute__((reqd_work_group_size(8, 1, 1)))
__kernel void backwards(void) {
    __local int tile[8];
    int id = get_local_id(0);
    tile[id] = GET(backwards_in);
    barrier(CLK_LOCAL_MEM_FENCE);
    PUT(backwards_out, tile[7 - id]);
}

PORTS(sides);
__attribute__((reqd_work_group_size(8, 1, 1)))
__kernel void sides(void) {
    int v = GET(sides_in);
    PUT(sides_out, v + get_local_id(0));
    barrier(CLK_LOCAL_MEM_FENCE);
    PUT(sides_out, v - GET(sides_in));
}

PORTS(rounds);
__attribute__((reqd_work_group_size(8, 1, 1)))
__kernel void rounds(int n) {
    __local int tile[8];
    int id = get_local_id(0);
    for (int r = 0; r < n; r++) {
        tile[id] = GET(rounds_in);
        barrier(CLK_LOCAL_MEM_FENCE);
        PUT(rounds_out, tile[7 - id] + r);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
}

PORTS(early);
__attribute__((reqd_work_group_size(8, 1, 1)))
__kernel void early(int n) {
    int sum = get_local_id(0);
    for (int r = 0; r < n; r++) {
        sum += GET(early_in);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    PUT(early_out, sum);
}

channel int question, answer;
STREAM(int, client_out);
AUTORUN __kernel void server(void) { PUT(answer, 2 * GET(question)); }
__kernel void client(void) {
    PUT(question, get_global_id(0));
    PUT(question, GET(answer) + 1);
    PUT(client_out, GET(answer));
}
