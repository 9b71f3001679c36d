// Memory models. A model decides only when things happen; port.h moves the data and checks it.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <random>
#include <vector>

#include "space.h"
#include "stalls.h"

struct Burst {
    uint64_t id, address;
    unsigned beats, step;  // `step` is the bytes that a beat transfers
    unsigned width;        // of the bus, in bytes
    unsigned moved = 0;    // beats so far
    uint64_t due = 0;      // the first cycle in which it may be answered
    std::vector<uint8_t> data;
    std::vector<uint64_t> marks;  // for each beat: a write's strobes, or whether a read succeeded

    uint64_t address_of(unsigned beat) const {
        return beat ? (address & ~uint64_t{step - 1}) + uint64_t{beat} * step : address;
    }

    uint64_t base_of(unsigned beat) const { return address_of(beat) & ~uint64_t{width - 1}; }

    // Reads the whole burst from memory as it is now.
    void fetch(Space& space) {
        for (unsigned beat = 0; beat < beats; beat++) {
            marks[beat] = space.read(address_of(beat), &data[beat * width]);
        }
    }
};

using BurstPointer = std::shared_ptr<Burst>;

// What the master offered in the last cycle and the memory has not taken.
struct Offers {
    bool ar, aw, w;
    bool early_data;  // write beats have been taken ahead of their address
};

struct Readiness {
    bool ar, aw, w;
};

// `now` is the number of the clock edge at which the transfer in question would happen.
class Memory {
  public:
    virtual ~Memory() = default;
    // Called first in every cycle.
    virtual Readiness begin_cycle(uint64_t now, Offers offers) = 0;
    // The model must fetch the burst before it gives it back.
    virtual void add_read(uint64_t now, BurstPointer burst) = 0;
    // Called when the address and every beat have come.
    virtual void add_write(uint64_t now, BurstPointer burst) = 0;
    // The burst whose next beat goes out now, if any. Called only while the channel is free.
    virtual BurstPointer next_read_beat(uint64_t now) = 0;
    virtual BurstPointer next_response(uint64_t now) = 0;
};

class IdealMemory final : public Memory {
  public:
    static constexpr unsigned LATENCY = 32;

    explicit IdealMemory(Space& space) : space(space) {}

    Readiness begin_cycle(uint64_t, Offers) override { return {true, true, true}; }

    // Fetching any later would let a read see a write that was unanswered when it was asked for.
    void add_read(uint64_t now, BurstPointer burst) override {
        burst->fetch(space);
        burst->due = now + LATENCY;
        reads.push_back(std::move(burst));
    }

    void add_write(uint64_t now, BurstPointer burst) override {
        burst->due = now + LATENCY;
        writes.push_back(std::move(burst));
    }

    BurstPointer next_read_beat(uint64_t now) override {
        if (reads.empty() || reads.front()->due > now) return nullptr;
        BurstPointer burst = reads.front();
        if (burst->moved + 1 == burst->beats) reads.pop_front();
        return burst;
    }

    BurstPointer next_response(uint64_t now) override {
        if (writes.empty() || writes.front()->due > now) return nullptr;
        BurstPointer burst = std::move(writes.front());
        writes.pop_front();
        return burst;
    }

  private:
    Space& space;
    std::deque<BurstPointer> reads, writes;
};

// Keeps only the order that AXI4 promises: that of one ID's reads, and of one ID's writes.
class HostileMemory final : public Memory {
  public:
    HostileMemory(Space& space, uint64_t seed) : space(space), random(seed) {
        ready_awaits_valid = below(4) == 0;
        address_awaits_data = below(4) == 0;
    }

    Readiness begin_cycle(uint64_t now, Offers offers) override {
        for (auto& [id, queue] : unfetched) {
            for (; !queue.empty() && queue.front().time <= now; queue.pop_front()) {
                queue.front().burst->fetch(space);
            }
        }
        Readiness ready{passes(ar, now), passes(aw, now), passes(w, now)};
        if (ready_awaits_valid)
            ready = {ready.ar && offers.ar, ready.aw && offers.aw, ready.w && offers.w};
        if (address_awaits_data) ready.aw &= offers.w || offers.early_data;
        return ready;
    }

    // A read sees memory as it is at some moment between its address and its first beat.
    void add_read(uint64_t now, BurstPointer burst) override {
        const uint64_t wait = latency();
        const uint64_t moments[] = {0, wait, below(wait + 1)};
        burst->due = now + wait;
        const uint64_t delay = moments[below(3)];
        auto& queue = unfetched[burst->id];
        if (!delay && queue.empty()) burst->fetch(space);
        else queue.push_back({now + delay, burst});
        reads[burst->id].push_back(std::move(burst));
    }

    void add_write(uint64_t now, BurstPointer burst) override {
        burst->due = now + latency();
        writes[burst->id].push_back(std::move(burst));
    }

    BurstPointer next_read_beat(uint64_t now) override {
        Queue* queue = passes(r, now) ? pick(reads, now) : nullptr;
        if (!queue) return nullptr;
        BurstPointer burst = queue->front();
        if (burst->moved + 1 == burst->beats) queue->pop_front();
        return burst;
    }

    BurstPointer next_response(uint64_t now) override {
        Queue* queue = passes(b, now) ? pick(writes, now) : nullptr;
        if (!queue) return nullptr;
        BurstPointer burst = std::move(queue->front());
        queue->pop_front();
        return burst;
    }

  private:
    using Queue = std::deque<BurstPointer>;

    struct Fetch {
        uint64_t time;
        BurstPointer burst;
    };

    uint64_t below(uint64_t limit) { return random() % limit; }

    uint64_t latency() {
        const uint64_t kind = below(16);
        return 1 + below(kind < 4 ? 4 : kind < 15 ? 64 : 400);
    }

    bool passes(Stalls& stalls, uint64_t now) { return stalls.passes(random, now); }

    // Any ID whose oldest burst is due, each as likely as the others.
    Queue* pick(std::map<uint64_t, Queue>& queues, uint64_t now) {
        Queue* choice = nullptr;
        unsigned candidates = 0;
        for (auto& [id, queue] : queues) {
            if (queue.empty() || queue.front()->due > now) continue;
            if (below(++candidates) == 0) choice = &queue;
        }
        return choice;
    }

    Space& space;
    std::mt19937_64 random;  // the standard fixes its sequence, so a seed means the same everywhere
    // AXI4 lets a slave wait for these, so a master that waits for the slave instead must hang.
    bool ready_awaits_valid, address_awaits_data;
    Stalls ar, r, aw, w, b;
    std::map<uint64_t, Queue> reads, writes;
    std::map<uint64_t, std::deque<Fetch>> unfetched;
};
