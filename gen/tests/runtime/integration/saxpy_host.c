/* Runs examples/saxpy.cl twice. Its third argument is the number of elements. */
#include "bus.h"
#include "saxpy_driver.h"

int main(int count, char **words) {
    CHECK(count == 4);
    const uint64_t core = number_in(words[1]), memory = number_in(words[2]);
    const size_t n = strtoul(words[3], NULL, 0);
    /* Neither buffer starts a beat, and y has a guard on each side. */
    const uint64_t x = memory + 0xF04, y = x + 4 * n + 0x1004;
    float *xs = malloc(4 * n), *ys = malloc(4 * (n + 2));
    CHECK(xs && ys);
    for (size_t i = 0; i < n; i++) xs[i] = (float)i, ys[i + 1] = (float)(i % 7);
    ys[0] = ys[n + 1] = -1;
    upload(x, xs, 4 * n);
    upload(y - 4, ys, 4 * (n + 2));

    CHECK(saxpy_start(core, 1, NULL, &n, NULL, 2.5f, x, y) == NDPIPE_OK);
    CHECK(!saxpy_poll(core));
    CHECK(saxpy_start(core, 1, NULL, &n, NULL, 100, x, y) == NDPIPE_BUSY);
    CHECK(saxpy_wait(core) == 0);
    CHECK(saxpy_poll(core) && saxpy_poll(core));
    CHECK(!saxpy_clear_interrupt(core));

    /* It ends with the interrupt raised. */
    saxpy_enable_interrupt(core, 1);
    CHECK(saxpy_start(core, 1, NULL, &n, NULL, -1, x, y) == NDPIPE_OK);
    CHECK(saxpy_wait(core) == 0);
    printf("cycles %" PRIu64 "\n", saxpy_cycles(core));

    download(ys, y - 4, 4 * (n + 2));
    for (size_t i = 0; i < n; i++) CHECK(ys[i + 1] == 1.5f * (float)i + (float)(i % 7));
    CHECK(ys[0] == -1 && ys[n + 1] == -1);
    free(xs), free(ys);
    return 0;
}
