// The clocks and the wire of a simulated board. simulation.py calls it.
#include <algorithm>
#include <cstdint>
#include <deque>

#include "Vtop.h"

namespace {

constexpr int16_t GAP = -1;  // a cycle with no byte on the wire
constexpr unsigned RESET_CYCLES = 16;

struct System {
    VerilatedContext context;
    Vtop top{&context};
    std::deque<int16_t> incoming, outgoing;
    uint64_t system_period, core_period;  // in picoseconds
    uint64_t now = 0, core_edge = 0;
    bool sending = false;

    // One cycle of the system's clock, and those of the core's that begin within it.
    void tick() {
        now += system_period;
        for (; core_edge < now; core_edge += core_period) {
            top.core_clk = 1, top.sys_clk = 0, top.eval();
            top.core_clk = 0, top.eval();
        }
        const int16_t byte = incoming.empty() ? GAP : incoming.front();
        if (!incoming.empty()) incoming.pop_front();
        top.wire_sink_valid = byte != GAP, top.wire_sink_data = byte;
        top.sys_clk = 0, top.eval();
        if (top.wire_source_valid || sending) {
            outgoing.push_back(top.wire_source_valid ? top.wire_source_data : GAP);
        }
        sending = top.wire_source_valid;
        top.sys_clk = 1, top.eval();
    }
};

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

void system_reset(System* system) {
    system->top.sys_rst = 1;
    for (unsigned cycle = 0; cycle < RESET_CYCLES; cycle++) system->tick();
    system->top.sys_rst = 0;
}

System* system_open(uint64_t system_period, uint64_t core_period) {
    System* system = new System;
    system->system_period = system_period, system->core_period = core_period;
    system_reset(system);
    return system;
}

void system_send(System* system, const int16_t* bytes, uint64_t count) {
    system->incoming.insert(system->incoming.end(), bytes, bytes + count);
}

// Fills `bytes`, which has room for one a cycle, with what the board sends. Returns their number.
uint64_t system_run(System* system, uint64_t cycles, int16_t* bytes) {
    for (; cycles; cycles--) system->tick();
    const uint64_t count = system->outgoing.size();
    std::copy_n(system->outgoing.begin(), count, bytes);
    system->outgoing.clear();
    return count;
}

void system_close(System* system) {
    Verilated::threadContextp(&system->context);
    delete system;
}
}
#pragma GCC visibility pop
