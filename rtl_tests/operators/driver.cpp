// Streams operands through one operator of the rack in test_operators_softfloat.py.
// Usage: rack INDEX. Reads three 64-bit words for each cycle from standard input, and writes
// the word that the operator shows after that cycle's clock edge.
#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include "Vrack.h"

int main(int argc, char** argv) {
    if (argc != 2) return 2;
    Vrack rack;
    rack.index = std::atoi(argv[1]);
    std::uint64_t operands[3];
    while (std::fread(operands, sizeof operands, 1, stdin) == 1) {
        rack.a = operands[0];
        rack.b = operands[1];
        rack.c = operands[2];
        rack.clock = 0;
        rack.eval();
        rack.clock = 1;
        rack.eval();
        const std::uint64_t result = rack.y;
        if (std::fwrite(&result, sizeof result, 1, stdout) != 1) return 1;
    }
    rack.final();
    return 0;
}
