// The slave's side of one AXI4 port: checks the master against the rules, and moves the data.
#pragma once

#include <array>
#include <cstdio>
#include <deque>
#include <string>
#include <vector>

#include "design.h"
#include "memory.h"
#include "space.h"

inline Fault violation(const std::string& what) {
    return {"the design broke an AXI4 rule: " + what};
}

inline std::string hex(uint64_t value) {
    char text[19];
    std::snprintf(text, sizeof text, "0x%llx", static_cast<unsigned long long>(value));
    return text;
}

inline Pin require(Design& design, const std::string& name) {
    const Pin pin = design.find(name.c_str());
    if (!pin.bytes) throw Fault{"the top module has no signal " + name};
    return pin;
}

// A channel that the design drives. An offer must stand, unchanged, until it is taken.
class Inbound {
  public:
    const std::string name;
    const Pin valid, ready;
    bool stalled = false;

    Inbound(Design& design, const std::string& name, std::initializer_list<const char*> payload)
        : name(name),
          valid(require(design, name + "valid")),
          ready(require(design, name + "ready")) {
        for (const char* field : payload) {
            const Pin pin = design.find((name + field).c_str());
            if (pin.bytes) fields.push_back({field, pin, std::vector<uint8_t>((pin.bits + 7) / 8)});
        }
    }

    // Whether there is a transfer at this clock edge.
    bool transfers() {
        if (stalled) check_unchanged();
        else if (valid.high() && !ready.high()) remember();
        stalled = valid.high() && !ready.high();
        return valid.high() && ready.high();
    }

    // Called after each clock edge of a reset, which withdraws any offer.
    void reset() {
        if (valid.high()) throw violation(name + "valid is high during reset");
        stalled = false;
    }

  private:
    struct Field {
        const char* name;
        Pin pin;
        std::vector<uint8_t> held;
    };

    void remember() {
        for (Field& field : fields)
            std::memcpy(field.held.data(), field.pin.bytes, field.held.size());
    }

    void check_unchanged() const {
        if (!valid.high()) throw violation(name + "valid fell before " + name + "ready came");
        for (const Field& field : fields) {
            if (std::memcmp(field.held.data(), field.pin.bytes, field.held.size())) {
                throw violation(name + field.name + " changed while waiting for " + name + "ready");
            }
        }
    }

    std::vector<Field> fields;
};

class AddressChannel : public Inbound {
  public:
    AddressChannel(Design& design, const std::string& name)
        : Inbound(design, name,
                  {"id", "addr", "len", "size", "burst", "lock", "cache", "prot", "qos", "region"}),
          id(require(design, name + "id")),
          address(require(design, name + "addr")),
          length(require(design, name + "len")),
          size(require(design, name + "size")),
          kind(require(design, name + "burst")) {}

    BurstPointer take(unsigned width) const {
        auto burst = std::make_shared<Burst>(
            Burst{id.get(), address.get(), unsigned(length.get()) + 1, 1u << size.get(), width});
        if (kind.get() != INCR) {
            throw violation(name + "burst is " + std::to_string(kind.get()) +
                            ", and memory takes only incrementing bursts (1)");
        }
        if (burst->step > width) {
            throw violation(name + "size asks for " + std::to_string(burst->step) +
                            " bytes a beat on a bus of " + std::to_string(width));
        }
        if (burst->address / PAGE != burst->address_of(burst->beats - 1) / PAGE) {
            throw violation("the burst of " + std::to_string(burst->beats) + " beats at " + name +
                            "addr " + hex(burst->address) + " crosses a 4 KiB boundary");
        }
        burst->data.resize(burst->beats * width);
        burst->marks.resize(burst->beats);
        return burst;
    }

  private:
    static constexpr uint64_t INCR = 1, PAGE = 4096;
    const Pin id, address, length, size, kind;
};

class Port {
  public:
    uint64_t transfers = 0;
    uint64_t open_writes = 0;  // addresses taken and not yet answered

    // It must be reset before use. It takes at most `most_bursts` at a time in each direction.
    Port(Design& design, const std::string& name, Space& space, uint64_t most_bursts)
        : space(space),
          most_bursts(most_bursts),
          ar(design, name + "_ar"),
          aw(design, name + "_aw"),
          w(design, name + "_w", {"data", "strb", "last"}) {
        auto pin = [&](const char* suffix) { return require(design, name + "_" + suffix); };
        wdata = pin("wdata"), wstrb = pin("wstrb"), wlast = pin("wlast");
        rvalid = pin("rvalid"), rready = pin("rready"), rid = pin("rid");
        rdata = pin("rdata"), rresp = pin("rresp"), rlast = pin("rlast");
        bvalid = pin("bvalid"), bready = pin("bready"), bid = pin("bid"), bresp = pin("bresp");
        width = wdata.bits / 8;
    }

    // Sets the design's inputs for clock edge `now`.
    void drive(uint64_t now) {
        const Readiness ready =
            memory->begin_cycle(now, {ar.stalled, aw.stalled, w.stalled, !early_beats.empty()});
        ar.ready.set(ready.ar && open_reads < most_bursts);
        aw.ready.set(ready.aw && open_writes < most_bursts);
        w.ready.set(ready.w);
        if (!offering_beat) offer_beat(memory->next_read_beat(now));
        if (!response) offer_response(memory->next_response(now));
    }

    // Takes what the design offers at clock edge `now`.
    void observe(uint64_t now) {
        // Before the response: a read that meets one at the same edge was sent without seeing it.
        if (ar.transfers()) memory->add_read(now, ar.take(width)), open_reads++, transfers++;
        if (aw.transfers()) unfilled.push_back(aw.take(width)), open_writes++, transfers++;
        if (w.transfers()) take_beat(), transfers++;
        while (!unfilled.empty() && !early_beats.empty()) place_beat(now);
        if (offering_beat && rready.high()) {
            offering_beat = false, transfers++;
            open_reads -= rlast.high();
        }
        if (response && bready.high()) commit(), transfers++;
    }

    // Drops every burst that is under way, and goes on with an idle `model`.
    void reset(std::unique_ptr<Memory> model) {
        ar.reset(), aw.reset(), w.reset();
        memory = std::move(model);
        unfilled.clear(), early_beats.clear();
        offering_beat = false, response = nullptr, open_reads = open_writes = 0;
        rvalid.set(0), bvalid.set(0);
    }

  private:
    static constexpr uint64_t OKAY = 0, DECERR = 3;

    struct Beat {
        std::array<uint8_t, 64> data;
        uint64_t strobes;
        bool last;
    };

    // An idle channel's payload is spoilt, so that a master which ignores `valid` shows it.
    void offer_beat(const BurstPointer& burst) {
        offering_beat = bool(burst);
        if (burst) {
            const unsigned beat = burst->moved++;
            std::memcpy(rdata.bytes, &burst->data[beat * width], width);
            rid.set(burst->id), rlast.set(burst->moved == burst->beats);
            rresp.set(burst->marks[beat] ? OKAY : DECERR);
        } else if (rvalid.high()) {
            std::memset(rdata.bytes, 0xA5, width);
            rresp.set(DECERR);
        }
        rvalid.set(offering_beat);
    }

    void offer_response(BurstPointer burst) {
        response = std::move(burst);
        if (response) bid.set(response->id);
        bresp.set(response ? OKAY : DECERR);
        bvalid.set(bool(response));
    }

    void take_beat() {
        Beat& beat = early_beats.emplace_back();
        std::memcpy(beat.data.data(), wdata.bytes, width);
        beat.strobes = wstrb.get(), beat.last = wlast.high();
    }

    void place_beat(uint64_t now) {
        Burst& burst = *unfilled.front();
        const Beat& beat = early_beats.front();
        const unsigned index = burst.moved++;
        const auto where = [&] {
            return " on beat " + std::to_string(index + 1) + " of " + std::to_string(burst.beats) +
                   " of the burst at " + hex(burst.address);
        };
        if (beat.last != (burst.moved == burst.beats)) {
            throw violation(w.name + "last is " + (beat.last ? "high" : "low") + where());
        }
        const unsigned first = burst.address_of(index) & (width - 1);
        if (beat.strobes & ~Space::lanes(first, burst.step - (first & (burst.step - 1)))) {
            throw violation(w.name + "strb selects bytes outside the transfer" + where());
        }
        space.check_write(burst.base_of(index), beat.strobes);
        std::memcpy(&burst.data[index * width], beat.data.data(), width);
        burst.marks[index] = beat.strobes;
        early_beats.pop_front();
        if (burst.moved == burst.beats) {
            memory->add_write(now, std::move(unfilled.front()));
            unfilled.pop_front();
        }
    }

    void commit() {
        for (unsigned beat = 0; beat < response->beats; beat++) {
            space.write(response->base_of(beat), &response->data[beat * width],
                        response->marks[beat]);
        }
        response = nullptr;
        open_writes--;
    }

    Space& space;
    const uint64_t most_bursts;
    uint64_t open_reads = 0;
    std::unique_ptr<Memory> memory;
    AddressChannel ar, aw;
    Inbound w;
    Pin wdata, wstrb, wlast, rvalid, rready, rid, rdata, rresp, rlast, bvalid, bready, bid, bresp;
    unsigned width;
    // Write addresses and write data may each run ahead of the other.
    std::deque<BurstPointer> unfilled;
    std::deque<Beat> early_beats;
    bool offering_beat = false;
    BurstPointer response;
};
