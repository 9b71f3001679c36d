/* Runs kinds.cl, built with 64-bit addresses and its private arrays in global memory. */
#include "bus.h"
#include "kinds_driver.h"

#define SIZES(...) ((const size_t[]){__VA_ARGS__})
#define REFUSED(call, why)                                   \
    do {                                                     \
        const unsigned before = bus_writes;                  \
        CHECK((call) == (why) && bus_writes == before);      \
    } while (0)

static uint64_t core, memory;

static int start_values(size_t record_bytes, uint64_t out) {
    static const struct { int8_t tag; int64_t wide; int16_t narrow[3]; } record = {
        -3, INT64_C(1) << 40, {1, 2, 500}};
    static const uint8_t pair[2] = {0xAB, 0xCD}, odd[3] = {1, 2, 30};
    static const float triple[3] = {1, 7, -2};
    CHECK(sizeof record == KINDS_VALUES_BYTES_TEMPLATE);
    return kinds_values_start(core, -5, 65000, -(INT64_C(1) << 50), 0.5, triple, pair, &record,
                              record_bytes, odd, sizeof odd, memory + 256, out);
}

static void values(void) {
    const int64_t expected[8] = {
        -5, 65000, -(INT64_C(1) << 50), 0x3FE0000000000000, (int64_t)0xC00000003F800000u, 0xABCD,
        (INT64_C(1) << 40) + 497, 1030};
    int64_t out[8];
    bus_write(memory + 256, 1000);
    REFUSED(start_values(KINDS_VALUES_BYTES_TEMPLATE - 2, memory), NDPIPE_BAD_ARGUMENT);
    REFUSED(start_values(KINDS_VALUES_BYTES_TEMPLATE, memory + 4), NDPIPE_BAD_ARGUMENT);
    CHECK(start_values(KINDS_VALUES_BYTES_TEMPLATE, memory) == NDPIPE_OK);
    CHECK(kinds_values_wait(core) == 0);
    download(out, memory, sizeof out);
    CHECK(!memcmp(out, expected, sizeof out));
}

static void expect_sizes(const uint32_t expected[12]) {
    uint32_t out[12];
    CHECK(kinds_sizes_wait(core) == 0);
    download(out, memory, sizeof out);
    CHECK(!memcmp(out, expected, sizeof out));
}

static void sizes(void) {
    CHECK(!kinds_sizes_start(core, 3, SIZES(5, 6, 7), SIZES(4, 3, 4), SIZES(2, 3, 1), memory));
    expect_sizes((const uint32_t[]){3, 4, 3, 4, 2, 3, 1, 2, 4, 5, 6, 7});
    CHECK(!kinds_sizes_start(core, 2, NULL, SIZES(15, 4), NULL, memory));
    expect_sizes((const uint32_t[]){2, 15, 4, 1, 5, 2, 1, 3, 1, 0, 0, 0});
    CHECK(!kinds_sizes_start(core, 1, SIZES(0xFFFFFFFE), SIZES(2), NULL, memory));
    expect_sizes((const uint32_t[]){1, 2, 1, 1, 2, 1, 1, 1, 1, 0xFFFFFFFE, 0, 0});

#define BAD_SIZES(...) REFUSED(kinds_sizes_start(core, __VA_ARGS__, memory), NDPIPE_BAD_RANGE)
    BAD_SIZES(0, NULL, SIZES(4), NULL);
    BAD_SIZES(4, NULL, SIZES(1, 1, 1, 1), NULL);
    BAD_SIZES(1, NULL, NULL, NULL);
    BAD_SIZES(1, NULL, SIZES(0), NULL);
    BAD_SIZES(1, NULL, SIZES(0x100000001), NULL);
    BAD_SIZES(1, SIZES(0xFFFFFFFF), SIZES(2), NULL);
    BAD_SIZES(1, SIZES(SIZE_MAX), SIZES(2), NULL);
    BAD_SIZES(1, NULL, SIZES(4), SIZES(0));
    BAD_SIZES(1, NULL, SIZES(4), SIZES(3));
    BAD_SIZES(1, NULL, SIZES(4), SIZES(0x100000001));
    BAD_SIZES(2, NULL, SIZES(4, 4), SIZES(4, 4));
}

static void groups(void) {
    const size_t *square = SIZES(2, 2);
    int32_t out[4];
    REFUSED(kinds_Sizes_2_start(core, 2, NULL, square, SIZES(2, 1), 16, memory), NDPIPE_BAD_RANGE);
    REFUSED(kinds_Sizes_2_start(core, 1, NULL, square, NULL, 16, memory), NDPIPE_BAD_RANGE);
    REFUSED(kinds_Sizes_2_start(core, 2, square, square, NULL, 16, memory), NDPIPE_BAD_RANGE);
    REFUSED(kinds_Sizes_2_start(core, 2, NULL, square, NULL, 65, memory), NDPIPE_BAD_ARGUMENT);
    kinds_Sizes_2_enable_interrupt(core, 1);
    CHECK(kinds_Sizes_2_start(core, 2, NULL, square, NULL, 64, memory) == NDPIPE_OK);
    while (!kinds_Sizes_2_clear_interrupt(core)) continue;
    CHECK(kinds_Sizes_2_poll(core) && !kinds_Sizes_2_clear_interrupt(core));
    download(out, memory, sizeof out);
    CHECK(out[0] == 3 && out[1] == 2 && out[2] == 1 && out[3] == 0);
}

static void areas(void) {
    const uint64_t scratch = memory + 0x1000, printed = scratch + KINDS_AREAS_SCRATCH_BYTES;
    CHECK(kinds_areas_start(core, 5, scratch, printed) == NDPIPE_OK);
    CHECK(kinds_areas_wait(core) == 0);
    CHECK(bus_read(scratch) == 40);
    CHECK(bus_read(printed) == 8 && bus_read(printed + 8) == 1 && bus_read(printed + 12) == 45);
}

int main(int count, char **words) {
    CHECK(count == 3);
    core = number_in(words[1]), memory = number_in(words[2]);
    values(), sizes(), groups(), areas();
    return 0;
}
