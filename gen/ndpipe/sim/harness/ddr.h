// The `ddr` memory model: banks of rows behind one data bus.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <deque>
#include <optional>

#include "memory.h"
#include "space.h"

// Bursts are served in order of arrival, so nothing that comes later can delay one, and all of its
// turns on the bus are fixed as it arrives.
class DdrMemory final : public Memory {
  public:
    static constexpr unsigned BANKS = 8, ROW_BEATS = 128;
    static constexpr unsigned OPENING = 12, TURNAROUND = 8, LATENCY = 48;
    static constexpr unsigned REFRESH = 32, REFRESH_PERIOD = 1024;

    explicit DdrMemory(Space& space) : space(space) {}

    Readiness begin_cycle(uint64_t, Offers) override { return {true, true, true}; }

    // As in IdealMemory, a read sees only the writes that were answered before it was asked for.
    void add_read(uint64_t now, BurstPointer burst) override {
        burst->fetch(space);
        face(Direction::READ);
        for (unsigned beat = 0; beat < burst->beats; beat++) {
            read_beats.push_back({book_turn(now, *burst, beat) + LATENCY, burst});
        }
    }

    void add_write(uint64_t now, BurstPointer burst) override {
        face(Direction::WRITE);
        uint64_t turn = now;
        for (unsigned beat = 0; beat < burst->beats; beat++) turn = book_turn(now, *burst, beat);
        responses.push_back({turn + LATENCY, std::move(burst)});
    }

    BurstPointer next_read_beat(uint64_t now) override { return take_due(read_beats, now); }

    BurstPointer next_response(uint64_t now) override { return take_due(responses, now); }

  private:
    enum class Direction { NONE, READ, WRITE };

    struct Bank {
        std::optional<uint64_t> open_row;
        uint64_t free = 0;  // the cycle after its last booked turn
    };

    struct Answer {
        uint64_t due;
        BurstPointer burst;
    };

    void face(Direction next) {
        if (direction != Direction::NONE && direction != next) bus_free += TURNAROUND;
        direction = next;
    }

    // The cycle in which this beat has the bus. Rows are looked up beat by beat, since a burst may
    // run on into the next one.
    uint64_t book_turn(uint64_t arrival, const Burst& burst, unsigned beat) {
        const uint64_t row = burst.address_of(beat) / burst.width / ROW_BEATS;
        Bank& bank = banks[row % BANKS];
        const uint64_t ready =
            bank.open_row == row ? arrival : std::max(arrival, bank.free) + OPENING;
        const uint64_t turn = outside_refresh(std::max(ready, bus_free));
        bank.open_row = row;
        bank.free = bus_free = turn + 1;
        return turn;
    }

    // The first cycle from `cycle` on that refresh leaves free. It takes the end of each period.
    static uint64_t outside_refresh(uint64_t cycle) {
        const uint64_t left = REFRESH_PERIOD - cycle % REFRESH_PERIOD;
        return left <= REFRESH ? cycle + left : cycle;
    }

    static BurstPointer take_due(std::deque<Answer>& answers, uint64_t now) {
        if (answers.empty() || answers.front().due > now) return nullptr;
        BurstPointer burst = std::move(answers.front().burst);
        answers.pop_front();
        return burst;
    }

    Space& space;
    std::array<Bank, BANKS> banks;
    Direction direction = Direction::NONE;
    uint64_t bus_free = 0;  // the first cycle that the next beat may have
    std::deque<Answer> read_beats, responses;
};
