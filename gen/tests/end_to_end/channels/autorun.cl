#include "ports.h"

PORTS(restart);
AUTORUN __kernel void restart(void) {
    int sum = 0;
    for (int n = GET(restart_in) & 3; n > 0; n--) sum += GET(restart_in);
    PUT(restart_out, sum);
}

PORTS(chain);
channel int links[2];
AUTORUN __attribute__((num_compute_units(3)))
__kernel void chain(void) {
    int id = get_compute_id(0);
    while (1) {
        int v = id == 0 ? GET(chain_in) : GET(links[id - 1]);
        v = 10 * v + id + get_compute_id(1);
        if (id == 2) PUT(chain_out, v);
        else PUT(links[id], v);
    }
}

PORTS(cube);
channel short into[2][1][3], from[2][1][3];
AUTORUN __attribute__((num_compute_units(2, 1, 3)))
__kernel void cube(void) {
    int x = get_compute_id(0), y = get_compute_id(1), z = get_compute_id(2);
    PUT(from[x][y][z], GET(into[x][y][z]) + 100 * x + 10 * y + z);
}
__kernel void visit(int n) {
    for (int i = 0; i < n; i++) {
        int v = GET(cube_in), x = v & 1, z = (v >> 1) & 3;
        PUT(into[x][0][z], 1000);
        PUT(cube_out, GET(from[x][0][z]));
    }
}

PORTS(fir);
AUTORUN __kernel void fir(void) {
    int taps[40] = {0};
    while (1) {
        #pragma unroll
        for (int k = 39; k > 0; k--) taps[k] = taps[k - 1];
        taps[0] = GET(fir_in);
        PUT(fir_out, taps[0] + 2 * taps[1] - taps[39]);
    }
}

PORTS(tally);
AUTORUN __kernel void tally(void) {
    int seen[8];
    for (int k = 0; k < 8; k++) seen[k] = 0;
    while (1) PUT(tally_out, ++seen[GET(tally_in) & 7]);
}

PORTS(flip);
AUTORUN __kernel void flip(void) {
    int block[8];
    for (int k = 0; k < 8; k++) block[k] = GET(flip_in);
    for (int k = 7; k >= 0; k--) PUT(flip_out, block[k]);
}

PORTS(table);
__constant int squares[5] = {0, 1, 4, 9, 16};
AUTORUN __kernel void table(void) {
    for (;;) {
        bool ok;
        int v = read_channel_nb_intel(table_in, &ok);
        if (ok) PUT(table_out, squares[v & 3]);
    }
}

channel int tickets;
STREAM(int, tickets_out);
AUTORUN __kernel void counter(void) { for (int next = 0;; next++) PUT(tickets, next); }
__kernel void draw(int n) { while (n--) PUT(tickets_out, GET(tickets)); }
