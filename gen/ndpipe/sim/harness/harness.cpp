// The board around a design: clock, reset, memory, streams and an AXI4-Lite master.
// native.py calls it.
#include <exception>
#include <map>
#include <sstream>
#include <utility>

#include "ddr.h"
#include "port.h"
#include "stream.h"

// Mirrored by _Report in native.py.
struct Report {
    uint64_t cycle, interrupt, moves, retired, transfers, channel_transfers, fed, fresh;
    uint64_t open_writes, has_stray_read, stray_read, stray_write;
    const char* fault;
};

enum Status { OK, FAULT, STRAY_WRITE, LOST };

namespace {

constexpr unsigned RESET_CYCLES = 4, CONTROL_TIMEOUT = 1000;

// A memory is named `MODEL`, or `MODEL:N` if it takes only N bursts at a time.
uint64_t most_bursts(const std::string& memory) {
    const size_t colon = memory.find(':');
    return colon == std::string::npos ? UINT64_MAX : std::stoull(memory.substr(colon + 1));
}

std::unique_ptr<Memory> make_model(const std::string& memory, Space& space, uint64_t seed) {
    const std::string name = memory.substr(0, memory.find(':'));
    if (name == "ideal") return std::make_unique<IdealMemory>(space);
    if (name == "ddr") return std::make_unique<DdrMemory>(space);
    if (name == "hostile") return std::make_unique<HostileMemory>(space, seed);
    throw Fault{"there is no memory model " + name};
}

class Board {
  public:
    Space space;
    std::map<std::string, Source> sources;  // by port
    std::map<std::string, Sink> sinks;

    Board(const char* masters, const char* streams, unsigned bus_bits, const char* memory,
          uint64_t seed, const char* outlet)
        : space(bus_bits / 8),
          design(make_design(outlet)),
          memory(memory),
          first_seed(seed),
          b(*design, "s_axi_control_b", {"resp"}),
          r(*design, "s_axi_control_r", {"data", "resp"}) {
        auto pin = [&](const std::string& name) { return require(*design, name); };
        auto control = [&](const std::string& name) { return pin("s_axi_control_" + name); };
        clock = pin("ap_clk"), reset_n = pin("ap_rst_n"), interrupt = pin("interrupt");
        moves = pin("probe_moves"), retired = pin("probe_retired"), waiting = pin("probe_waiting");
        channel_transfers = design->find("probe_transfers");
        aw = {control("awvalid"), control("awready"), control("awaddr")};
        w = {control("wvalid"), control("wready"), control("wdata")};
        ar = {control("arvalid"), control("arready"), control("araddr")};
        bresp = control("bresp"), rresp = control("rresp"), rdata = control("rdata");
        control("wstrb").set(0xF);
        std::istringstream names(masters);
        for (std::string name; names >> name; seed++) {
            if (pin(name + "_wdata").bits != bus_bits || pin(name + "_rdata").bits != bus_bits) {
                throw Fault{name + " is not " + std::to_string(bus_bits) + " bits wide"};
            }
            ports.push_back(std::make_unique<Port>(*design, name, space, most_bursts(memory)));
        }
        attach_streams(streams, this->memory == "hostile", seed);
        reset(RESET_CYCLES);
    }

    // The reset is synchronous, for the far ends too: at its first edge their offers still stand,
    // and only after an edge are the design's outputs judged.
    void reset(uint64_t cycles) {
        reset_n.set(0);
        for (; cycles; cycles--) {
            evaluate(0), evaluate(1);
            b.reset(), r.reset();
            uint64_t seed = first_seed + cycle;
            for (const auto& port : ports) port->reset(make_model(memory, space, seed++));
            for (auto& [port, source] : sources) source.reset();
            for (auto& [port, sink] : sinks) sink.reset();
        }
        reset_n.set(1), b.ready.set(1), r.ready.set(1);
    }

    void run(uint64_t cycles) {
        for (; cycles && !interrupt.high(); cycles--) tick();
    }

    // `ever` and `always` come in as zeros.
    void watch(uint64_t cycles, uint8_t* ever, uint8_t* always, uint64_t size) {
        size = std::min<uint64_t>(size, (waiting.bits + 7) / 8);
        std::memcpy(ever, waiting.bytes, size), std::memcpy(always, waiting.bytes, size);
        for (; cycles && !interrupt.high(); cycles--) {
            tick();
            for (uint64_t byte = 0; byte < size; byte++) {
                ever[byte] |= waiting.bytes[byte], always[byte] &= waiting.bytes[byte];
            }
        }
    }

    // `wires` has two words for each: its name and its bytes.
    void peek(const char* wires, uint8_t* values) {
        std::istringstream words(wires);
        std::string name;
        for (unsigned size; words >> name >> size; values += size) {
            const Pin wire = design->peek(name.c_str());
            if (wire.bits != 8 * size) {
                throw Fault{"the design has no " + name + " of " + std::to_string(size) + " bytes"};
            }
            std::memcpy(values, wire.bytes, size);
        }
    }

    void write(uint64_t address, uint32_t value) {
        aw.offer(address), w.offer(value);
        await_answer("write", address);
    }

    uint32_t read(uint64_t address) {
        ar.offer(address);
        await_answer("read", address);
        return answer;
    }

    void finish() { design->finish(); }

    void describe(Report& report) {
        report.cycle = cycle, report.interrupt = interrupt.high();
        report.moves = moves.get(), report.retired = retired.get();
        report.fresh = space.fresh, report.transfers = report.open_writes = 0;
        for (const auto& port : ports) {
            report.transfers += port->transfers, report.open_writes += port->open_writes;
        }
        report.channel_transfers = channel_transfers.bytes ? channel_transfers.get() : 0;
        report.fed = 0;
        for (const auto& [port, source] : sources) report.fed += source.linked ? 0 : source.beats;
        report.has_stray_read = space.has_stray_read, report.stray_read = space.stray_read;
    }

  private:
    // A channel of the control port that the board drives.
    struct Outbound {
        Pin valid, ready, payload;
        bool pending = false;

        void offer(uint64_t value) { payload.set(value), pending = true; }
        void drive() const { valid.set(pending); }
        void observe() { pending &= !ready.high(); }
    };

    // `streams` has three words for each: its port, its bytes, and "in" or "out".
    void attach_streams(const char* streams, bool hostile, uint64_t seed) {
        std::istringstream words(streams);
        std::string port, direction;
        for (unsigned width; words >> port >> width >> direction; seed++) {
            if (direction == "in") sources.try_emplace(port, *design, port, width, hostile, seed);
            else sinks.try_emplace(port, *design, port, width, hostile, seed);
        }
    }

    void evaluate(bool level) {
        clock.set(level);
        design->evaluate(time);
        time += PERIOD_NS / 2;
    }

    void tick() {
        cycle++;
        aw.drive(), w.drive(), ar.drive();
        for (const auto& port : ports) port->drive(cycle);
        for (auto& [port, source] : sources) source.drive(cycle);
        for (auto& [port, sink] : sinks) sink.drive(cycle);
        evaluate(0);
        observe_control();
        for (const auto& port : ports) port->observe(cycle);
        for (auto& [port, source] : sources) source.observe();
        for (auto& [port, sink] : sinks) sink.observe();
        evaluate(1);
    }

    void observe_control() {
        const bool wrote = b.transfers(), read = r.transfers();
        if (wrote || read) {
            if (!asking || aw.pending || w.pending || ar.pending) {
                throw violation((wrote ? b.name : r.name) + "valid answers no request");
            }
            asking = false, answer = rdata.get(), refused = (wrote ? bresp : rresp).get();
        }
        aw.observe(), w.observe(), ar.observe();
    }

    void await_answer(const std::string& verb, uint64_t address) {
        asking = true;
        for (unsigned count = 0; asking && count < CONTROL_TIMEOUT; count++) tick();
        if (asking || refused) {
            throw Fault{"the control port " + std::string(asking ? "did not answer" : "refused") +
                        " a " + verb + " at " + hex(address)};
        }
    }

    std::unique_ptr<Design> design;
    const std::string memory;
    const uint64_t first_seed;
    std::vector<std::unique_ptr<Port>> ports;
    Pin clock, reset_n, interrupt, moves, retired, channel_transfers, waiting, bresp, rresp, rdata;
    Outbound aw, w, ar;
    Inbound b, r;
    bool asking = false, refused = false;
    uint32_t answer = 0;
    uint64_t cycle = 0, time = 0;
};

// No exception may reach ctypes. The text of a fault lasts until the thread's next one.
template <typename Action>
Status reporting(Board* const& board, Report* report, Action action) {
    static thread_local std::string fault;
    Status status = OK;
    try {
        action();
    } catch (const StrayWrite& stray) {
        report->stray_write = stray.address, status = STRAY_WRITE;
    } catch (const Lost&) {
        status = LOST;
    } catch (const Fault& error) {
        fault = error.what, status = FAULT;
    } catch (const std::exception& error) {
        fault = std::string("the simulator failed: ") + error.what(), status = FAULT;
    }
    report->fault = fault.c_str();
    if (board) board->describe(*report);
    return status;
}

}  // namespace

// Replaces Verilator's own, which would abort the Python process.
void vl_fatal(const char*, int, const char*, const char* message) {
    throw Fault{std::string("Verilator stopped: ") + message};
}

#pragma GCC visibility push(default)
extern "C" {

Status board_open(Board** board, Report* report, const char* masters, const char* streams,
                  uint64_t bus_bits, const char* memory, uint64_t seed, const char* outlet) {
    return reporting(*board, report,
                 [&] { *board = new Board(masters, streams, bus_bits, memory, seed, outlet); });
}

Status board_reset(Board** board, Report* report, uint64_t cycles) {
    return reporting(*board, report, [&] { (*board)->reset(cycles); });
}

Status board_run(Board** board, Report* report, uint64_t cycles) {
    return reporting(*board, report, [&] { (*board)->run(cycles); });
}

Status board_watch(Board** board, Report* report, uint64_t cycles, uint8_t* ever, uint8_t* always,
                   uint64_t size) {
    return reporting(*board, report, [&] { (*board)->watch(cycles, ever, always, size); });
}

Status board_peek(Board** board, Report* report, const char* wires, uint8_t* values) {
    return reporting(*board, report, [&] { (*board)->peek(wires, values); });
}

Status board_link(Board** board, Report* report, const char* output, const char* input) {
    return reporting(*board, report,
                 [&] { (*board)->sinks.at(output).link((*board)->sources.at(input)); });
}

Status board_feed(Board** board, Report* report, const char* port, const uint8_t* data,
                  uint64_t size) {
    return reporting(*board, report, [&] {
        Bytes& queue = (*board)->sources.at(port).queue;
        queue.insert(queue.end(), data, data + size);
    });
}

// `size` comes in as the room in `data`, and goes out as the bytes put there.
Status board_take(Board** board, Report* report, const char* port, uint8_t* data, uint64_t* size) {
    return reporting(*board, report, [&] {
        Bytes& taken = (*board)->sinks.at(port).taken;
        *size = std::min<uint64_t>(*size, taken.size());
        std::copy_n(taken.begin(), *size, data);
        taken.erase(taken.begin(), taken.begin() + *size);
    });
}

Status board_write(Board** board, Report* report, uint64_t address, uint64_t value) {
    return reporting(*board, report, [&] { (*board)->write(address, value); });
}

Status board_read(Board** board, Report* report, uint64_t address, uint32_t* value) {
    return reporting(*board, report, [&] { *value = (*board)->read(address); });
}

Status board_map(Board** board, Report* report, uint64_t address, uint8_t* data, uint64_t size,
                 uint64_t writable) {
    return reporting(*board, report, [&] { (*board)->space.map(address, data, size, writable); });
}

Status board_checkpoint(Board** board, Report* report, uint64_t address) {
    return reporting(*board, report, [&] { (*board)->space.checkpoint(address); });
}

Status board_roll_back(Board** board, Report* report, uint64_t address, uint8_t* copy) {
    return reporting(*board, report, [&] { (*board)->space.roll_back(address, copy); });
}

Status board_forget(Board** board, Report* report) {
    return reporting(*board, report, [&] {
        (*board)->space.forget_visits();
        (*board)->space.has_stray_read = false;
    });
}

Status board_close(Board** board, Report* report) {
    return reporting(*board, report,
                 [&] { std::unique_ptr<Board>(std::exchange(*board, nullptr))->finish(); });
}
}
#pragma GCC visibility pop
