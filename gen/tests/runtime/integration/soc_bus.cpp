// Stands for the CPU of a Verilated LiteX system: a Wishbone master, called through ctypes.
#include "Vtop.h"

namespace {

constexpr int RESET_CYCLES = 8, MOST_CYCLES = 10000;

void tick(Vtop* soc) {
    soc->sys_clk = 0, soc->eval();
    soc->sys_clk = 1, soc->eval();
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

Vtop* soc_open() {
    Vtop* soc = new Vtop;
    soc->sys_rst = 1;
    for (int cycle = 0; cycle < RESET_CYCLES; cycle++) tick(soc);
    soc->sys_rst = 0;
    return soc;
}

// Returns the word on the bus, or -1 if the access failed or was never answered.
int64_t soc_access(Vtop* soc, int write, uint32_t address, uint32_t value) {
    soc->host_cyc = soc->host_stb = 1, soc->host_sel = 0xF;
    soc->host_we = write, soc->host_adr = address / 4, soc->host_dat_w = value;
    soc->eval();
    for (int cycle = 0; cycle < MOST_CYCLES && !soc->host_ack; cycle++) tick(soc);
    const int64_t answer = soc->host_ack && !soc->host_err ? int64_t{soc->host_dat_r} : -1;
    tick(soc);
    soc->host_cyc = soc->host_stb = 0;
    tick(soc);
    return answer;
}

uint32_t soc_interrupts(Vtop* soc) { return soc->interrupts; }

void soc_close(Vtop* soc) { delete soc; }
}
#pragma GCC visibility pop
