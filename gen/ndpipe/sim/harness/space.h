// Global memory: the host's buffers at their addresses, and nothing between them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <vector>

struct StrayWrite {
    uint64_t address;
};

class Space {
  public:
    // Beats that reached a part of a buffer for the first time, reads and writes counted apart.
    uint64_t fresh = 0;
    // The first read beat that touched no buffer, since the flag was last cleared.
    bool has_stray_read = false;
    uint64_t stray_read = 0;

    explicit Space(unsigned beat_bytes) : width(beat_bytes) {}

    // Adds a buffer, or changes whether it may be written. A size of 0 takes it away.
    void map(uint64_t address, uint8_t* data, uint64_t size, bool writable) {
        auto same = [&](const Region& r) { return r.address == address && r.data == data; };
        auto found = std::find_if(regions.begin(), regions.end(), same);
        if (found == regions.end()) {
            const uint64_t pages = (size / width + 1) / PAGE_BEATS + 1;
            if (size) regions.push_back({address, size, data, writable, std::vector<Page>(pages)});
        } else if (size) {
            found->writable = writable;
        } else {
            regions.erase(found);
        }
    }

    // Fills the beat that holds `address`, with junk where no buffer is. False if it is all junk.
    bool read(uint64_t address, uint8_t* beat) {
        const uint64_t base = address & ~uint64_t{width - 1};
        bool touched = false;
        for (Region& region : regions) {
            const auto [first, count] = overlap(region, base);
            if (!count) continue;
            if (count < width && !touched) fill_with_junk(base, beat);
            std::memcpy(beat + first, region.data + (base + first - region.address), count);
            visit(region, base, READ);
            touched = true;
        }
        if (!touched) {
            fill_with_junk(base, beat);
            if (!has_stray_read) stray_read = address;
            has_stray_read = true;
        }
        return touched;
    }

    // Throws unless every strobed byte of the beat at `base` is in a writable buffer.
    void check_write(uint64_t base, uint64_t strobes) const {
        for (const Region& region : regions) {
            const auto [first, count] = overlap(region, base);
            if (region.writable) strobes &= ~lanes(first, count);
        }
        if (strobes) throw StrayWrite{base + __builtin_ctzll(strobes)};
    }

    void write(uint64_t base, const uint8_t* beat, uint64_t strobes) {
        for (Region& region : regions) {
            const auto [first, count] = overlap(region, base);
            uint64_t left = strobes & lanes(first, count);
            if (!left) continue;
            visit(region, base, WRITTEN);
            save(region, base + first), save(region, base + first + count - 1);
            if (left == lanes(0, width)) {
                std::memcpy(region.data + (base - region.address), beat, width);
                continue;
            }
            for (; left; left &= left - 1) {
                const unsigned lane = __builtin_ctzll(left);
                region.data[base + lane - region.address] = beat[lane];
            }
        }
    }

    // From now on, keeps each block of the buffer at `address` as it is before its first write.
    void checkpoint(uint64_t address) {
        for (Region& region : regions) {
            if (region.address == address) region.saved.assign(region.size / BLOCK_BYTES + 1, {});
        }
    }

    // Turns a copy of that buffer back into what it was at its checkpoint.
    void roll_back(uint64_t address, uint8_t* copy) const {
        for (const Region& region : regions) {
            if (region.address != address) continue;
            for (uint64_t block = 0; block < region.saved.size(); block++) {
                const Page& saved = region.saved[block];
                std::copy(saved.begin(), saved.end(), copy + block * BLOCK_BYTES);
            }
        }
    }

    // Makes every address count as new again.
    void forget_visits() {
        for (Region& region : regions) {
            for (Page& page : region.visits) page.clear();
        }
    }

    static uint64_t lanes(unsigned first, unsigned count) {
        return count ? ~uint64_t{0} >> (64 - count) << first : 0;
    }

  private:
    enum Visit : uint8_t { READ = 1, WRITTEN = 2 };

    // A byte for each beat. A page is empty until its first visit, so a large buffer costs little.
    using Page = std::vector<uint8_t>;
    static constexpr uint64_t PAGE_BEATS = 1 << 14, BLOCK_BYTES = 1 << 16;

    struct Region {
        uint64_t address, size;
        uint8_t* data;
        bool writable;
        std::vector<Page> visits, saved;
    };

    struct Lanes {
        unsigned first, count;
    };

    // Works with last bytes and not with ends, as a buffer may reach the top of the address space.
    Lanes overlap(const Region& region, uint64_t base) const {
        const uint64_t low = std::max(base, region.address);
        const uint64_t high = std::min(base + (width - 1), region.address + (region.size - 1));
        return low > high ? Lanes{0, 0} : Lanes{unsigned(low - base), unsigned(high - low + 1)};
    }

    static void save(Region& region, uint64_t address) {
        const uint64_t block = (address - region.address) / BLOCK_BYTES, start = block * BLOCK_BYTES;
        if (region.saved.empty() || !region.saved[block].empty()) return;
        const uint8_t* data = region.data + start;
        region.saved[block].assign(data, data + std::min(BLOCK_BYTES, region.size - start));
    }

    void visit(Region& region, uint64_t base, Visit kind) {
        const unsigned shift = __builtin_ctz(width);
        const uint64_t beat = (base >> shift) - (region.address >> shift);
        Page& page = region.visits[beat / PAGE_BEATS];
        if (page.empty()) page.resize(PAGE_BEATS);
        uint8_t& visits = page[beat % PAGE_BEATS];
        fresh += !(visits & kind);
        visits |= kind;
    }

    // Never zero, so that hardware which uses it by mistake gives a wrong result.
    void fill_with_junk(uint64_t base, uint8_t* beat) const {
        for (unsigned lane = 0; lane < width; lane++) beat[lane] = (base + lane) * 74 | 0x81;
    }

    const unsigned width;
    std::vector<Region> regions;
};
