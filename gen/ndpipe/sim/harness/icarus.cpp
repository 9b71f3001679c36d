// A VPI module for Icarus, which serves the requests of link.h on the design's top module.
#include <algorithm>
#include <cstdlib>
#include <string>
#include <vector>

#include "design.h"
#include "link.h"
#include "vpi_user.h"

namespace {

struct Signal {
    vpiHandle handle;
    unsigned bits, first_word;
};

Link board;
std::string scope;
std::vector<Signal> signals;
// As it was last sent, so what differs in the board's answer is an input that it has driven.
std::vector<uint32_t> image;

vpiHandle look_up(const std::string& name) {
    return vpi_handle_by_name((scope + "." + name).data(), nullptr);
}

void drive(vpiHandle handle, unsigned bits, const uint32_t* words) {
    std::vector<s_vpi_vecval> vector(words_for(bits));
    for (unsigned k = 0; k < vector.size(); k++) vector[k].aval = words ? words[k] : 0;
    s_vpi_value value{vpiVectorVal};
    value.value.vector = vector.data();
    vpi_put_value(handle, &value, nullptr, vpiNoDelay);
}

// Copies the signal into an image, with 0 for an unknown bit. False if it has any.
bool sample(const Signal& signal, std::vector<uint32_t>& words) {
    s_vpi_value value{vpiVectorVal};
    vpi_get_value(signal.handle, &value);
    bool known = true;
    for (unsigned k = 0; k < words_for(signal.bits); k++) {
        const uint32_t used = ~uint32_t{0} >> (32 - std::min(32u, signal.bits - 32 * k));
        const s_vpi_vecval word = value.value.vector[k];
        words[signal.first_word + k] = word.aval & ~word.bval & used;
        known &= !(word.bval & used);
    }
    return known;
}

bool show(const Signal& signal) {
    std::vector<uint32_t> words(words_for(signal.bits));
    const bool known = !signal.bits || sample(signal, words);
    words.push_back(known);
    return board.put(&signal.bits, 4) && board.put(words.data(), 4 * words.size());
}

bool serve_name(uint32_t request) {
    std::string name(request & ~PEEK, '\0');
    if (!board.get(name.data(), name.size())) return false;
    const vpiHandle handle = look_up(name);
    const uint32_t bits = handle ? vpi_get(vpiSize, handle) : 0;
    if (request & PEEK) return show({handle, bits, 0});
    if (bits) signals.push_back({handle, bits, unsigned(image.size())});
    image.resize(image.size() + words_for(bits));
    return board.put(&bits, 4);
}

bool take_inputs() {
    std::vector<uint32_t> wanted(image.size());
    if (!board.get(wanted.data(), 4 * wanted.size())) return false;
    for (const Signal& signal : signals) {
        const uint32_t* words = &wanted[signal.first_word];
        if (!std::equal(words, words + words_for(signal.bits), &image[signal.first_word])) {
            drive(signal.handle, signal.bits, words);
        }
    }
    return true;
}

bool give_outputs() {
    uint32_t unknown = 0;
    for (unsigned k = 0; k < signals.size(); k++) {
        if (!sample(signals[k], image) && !unknown) unknown = k + 1;
    }
    image.push_back(unknown);
    const bool sent = board.put(image.data(), 4 * image.size());
    image.pop_back();
    return sent;
}

void call_back(PLI_INT32 reason, unsigned delay, PLI_INT32 (*routine)(p_cb_data)) {
    s_vpi_time time{vpiSimTime, 0, delay};
    s_cb_data data{reason, routine, nullptr, &time};
    vpi_register_cb(&data);
}

// Serves requests up to the next that needs time to pass. False once the board has gone.
bool await_evaluation() {
    for (uint32_t request; board.get(&request, 4);) {
        if (request == EVALUATE) return take_inputs();
        if (!serve_name(request)) break;
    }
    return false;
}

PLI_INT32 settled(p_cb_data);

PLI_INT32 go_on(bool wanted) {
    if (wanted) call_back(cbAfterDelay, PERIOD_NS / 2, settled);
    else vpi_control(vpiFinish, 0);
    return 0;
}

PLI_INT32 settled(p_cb_data) { return go_on(give_outputs() && await_evaluation()); }

PLI_INT32 begin(p_cb_data) {
    board.socket = std::atoi(std::getenv("NDPIPE_BOARD_LINK"));
    scope = std::getenv("NDPIPE_TOP");
    const vpiHandle ports = vpi_iterate(vpiPort, vpi_handle_by_name(scope.data(), nullptr));
    while (const vpiHandle port = vpi_scan(ports)) {
        if (vpi_get(vpiDirection, port) != vpiInput) continue;
        const vpiHandle net = look_up(vpi_get_str(vpiName, port));
        drive(net, vpi_get(vpiSize, net), nullptr);
    }
    return go_on(await_evaluation());
}

// Icarus gives nets their first values after the start, over any that were driven by then.
PLI_INT32 started(p_cb_data) {
    call_back(cbReadWriteSynch, 0, begin);
    return 0;
}

}  // namespace

extern "C" {
__attribute__((visibility("default"))) void (*vlog_startup_routines[])() = {
    [] { call_back(cbStartOfSimulation, 0, started); }, nullptr};
}
