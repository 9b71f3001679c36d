// Random stalls for one handshake signal.
#pragma once

#include <cstdint>
#include <random>

// Stalls come in spells: long ones fill queues, and calm ones let them run at full rate.
class Stalls {
  public:
    bool passes(std::mt19937_64& random, uint64_t now) {
        if (now >= end) {
            static constexpr unsigned CHOICES[] = {0, 0, 0, 1, 2, 4, 7, 8};
            stalls_in_eight = CHOICES[random() % 8];
            end = now + 1 + random() % 128;
        }
        return random() % 8 >= stalls_in_eight;
    }

  private:
    uint64_t end = 0;
    unsigned stalls_in_eight = 0;
};
