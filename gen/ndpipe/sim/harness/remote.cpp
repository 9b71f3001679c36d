// Puts a design that another process simulates behind the harness's interface.
#include <algorithm>
#include <cstdlib>
#include <deque>
#include <string>
#include <vector>

#include "design.h"
#include "link.h"

namespace {

class RemoteDesign final : public Design {
  public:
    explicit RemoteDesign(int socket) : link{socket} {}

    Pin find(const char* name) override {
        // Two copies of one input would fight.
        for (Signal& signal : signals) {
            if (signal.name == name) return signal.pin();
        }
        const uint32_t bits = ask(0, name);
        if (!bits) return {};
        signals.push_back({name, bits, std::vector<uint32_t>(words_for(bits))});
        return signals.back().pin();
    }

    Pin peek(const char* name) override {
        const uint32_t bits = ask(PEEK, name);
        message.resize(words_for(bits) + 1);
        if (!link.get(message.data(), 4 * message.size())) throw Lost{};
        if (!message.back()) throw unknown(name);
        return {reinterpret_cast<uint8_t*>(message.data()), bits};
    }

    void evaluate(uint64_t time) override {
        message.assign(1, EVALUATE);
        for (const Signal& signal : signals) {
            message.insert(message.end(), signal.words.begin(), signal.words.end());
        }
        const size_t size = 4 * message.size();
        if (!link.put(message.data(), size) || !link.get(message.data(), size)) throw Lost{};
        auto next = message.begin();
        for (Signal& signal : signals) {
            std::copy_n(next, signal.words.size(), signal.words.begin());
            next += signal.words.size();
        }
        // The reset takes hold at the first clock edge, which is the second evaluation.
        if (*next && time) throw unknown(signals[*next - 1].name);
    }

  private:
    struct Signal {
        std::string name;
        unsigned bits;
        std::vector<uint32_t> words;

        Pin pin() { return {reinterpret_cast<uint8_t*>(words.data()), bits}; }
    };

    static Fault unknown(const std::string& name) {
        return {name + " has an unknown value (X or Z)"};
    }

    // Gives the signal's width.
    uint32_t ask(uint32_t flags, const char* name) const {
        const uint32_t length = std::strlen(name), request = length | flags;
        uint32_t bits = 0;
        if (!link.put(&request, 4) || !link.put(name, length) || !link.get(&bits, 4)) throw Lost{};
        return bits;
    }

    const Link link;
    std::deque<Signal> signals;
    std::vector<uint32_t> message;
};

}  // namespace

Design* make_design(const char* socket) { return new RemoteDesign(std::atoi(socket)); }
