/* Runs traffic.cl in a system that joins its two streams. Its third argument is the L2's size. */
#include "bus.h"
#include "traffic_driver.h"

enum { N = 512, BINS = 16, APART = 160 };

/* As LiteX's flush_l2_cache does it. */
static void flush(uint64_t memory, uint64_t cache_bytes) {
    for (uint64_t at = 0; at < 2 * cache_bytes; at += 4) bus_read(memory + at);
}

int main(int count, char **words) {
    CHECK(count == 4);
    const uint64_t core = number_in(words[1]), memory = number_in(words[2]);
    const uint64_t in = memory + 0x10000, bins = memory + 0x24000, order = memory + 0x38000;
    uint32_t values[N], sums[BINS] = {0};
    uint16_t expected[N], found[N];
    for (uint32_t i = 0; i < N; i++) {
        values[i] = (i / 2 * 2654435761u) >> 9;
        sums[values[i] % BINS] += values[i];
        expected[i * 37 % N] = (uint16_t)values[i];
    }
    upload(in, values, sizeof values);
    for (uint32_t bin = 0; bin < BINS; bin++) bus_write(bins + 4 * APART * bin, bin);
    flush(memory, number_in(words[3]));

    CHECK(traffic_send_start(core, in, N) == NDPIPE_OK);
    CHECK(traffic_tally_start(core, bins, order, N) == NDPIPE_OK);
    CHECK(traffic_send_wait(core) == 0 && traffic_tally_wait(core) == 0);

    flush(memory, number_in(words[3]));
    download(found, order, sizeof found);
    CHECK(!memcmp(found, expected, sizeof found));
    for (uint32_t bin = 0; bin < BINS; bin++)
        CHECK(bus_read(bins + 4 * APART * bin) == sums[bin] + bin);
    return 0;
}
