/* The header's own way to the registers, for which an array stands here. */
#include "bus.h"
#undef NDPIPE_BASE_TYPE
#undef NDPIPE_READ
#undef NDPIPE_WRITE

static uint32_t registers[1024];
#define NDPIPE_PAUSE(base) (registers[0] = NDPIPE_IDLE)
#include "saxpy_driver.h"

int main(void) {
    const uintptr_t core = (uintptr_t)registers;
    const size_t n = 512;
    registers[0] = NDPIPE_IDLE;
    CHECK(saxpy_start(core, 1, NULL, &n, NULL, 1, UINT64_C(1) << 32, 8) == NDPIPE_BAD_ARGUMENT);
    CHECK(saxpy_start(core, 1, NULL, &n, NULL, 1, 4, 8) == NDPIPE_OK);
    CHECK(registers[0] == NDPIPE_START && registers[0x2C / 4] == 2);
    CHECK(registers[0x50 / 4] == 0x3F800000 && registers[0x58 / 4] == 8);
    registers[0x44 / 4] = 2, registers[0x48 / 4] = 7, registers[0x4C / 4] = 5;
    CHECK(saxpy_wait(core) == NDPIPE_WRITE_ERROR);
    printf("cycles %" PRIu64 "\n", saxpy_cycles(core));
    return 0;
}
