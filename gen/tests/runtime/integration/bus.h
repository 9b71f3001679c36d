/* For host programs under test: a bus whose far end is whoever reads the program's output. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition)                                               \
    do {                                                               \
        if (!(condition)) {                                            \
            fprintf(stderr, "line %d: %s\n", __LINE__, #condition);    \
            exit(1);                                                   \
        }                                                              \
    } while (0)

#define NDPIPE_BASE_TYPE uint64_t
#define NDPIPE_READ(base, offset) bus_read((base) + (offset))
#define NDPIPE_WRITE(base, offset, value) bus_write((base) + (offset), value)

static unsigned bus_writes;

static inline uint32_t bus_read(uint64_t address) {
    uint32_t value;
    printf("read %" PRIu64 "\n", address);
    fflush(stdout);
    CHECK(scanf("%" SCNu32, &value) == 1);
    return value;
}

static inline void bus_write(uint64_t address, uint32_t value) {
    bus_writes++;
    printf("write %" PRIu64 " %" PRIu32 "\n", address, value);
}

/* Both take whole words. */
static inline void upload(uint64_t address, const void *data, size_t bytes) {
    for (size_t at = 0; at < bytes; at += 4) {
        uint32_t word;
        memcpy(&word, (const char *)data + at, 4);
        bus_write(address + at, word);
    }
}

static inline void download(void *data, uint64_t address, size_t bytes) {
    for (size_t at = 0; at < bytes; at += 4) {
        const uint32_t word = bus_read(address + at);
        memcpy((char *)data + at, &word, 4);
    }
}

/* A program's first arguments are the address of the control port and that of the memory. */
static inline uint64_t number_in(const char *argument) { return strtoull(argument, NULL, 0); }
