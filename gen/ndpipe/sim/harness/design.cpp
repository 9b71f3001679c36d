// Puts the Verilated model behind the harness's interface. ports.inc lists the model's ports.
#include "design.h"

#include "Vtop.h"
#include "verilated_syms.h"

#if VM_TRACE_FST
#include "verilated_fst_c.h"
using Trace = VerilatedFstC;
#elif VM_TRACE
#include "verilated_vcd_c.h"
using Trace = VerilatedVcdC;
#endif

namespace {

class VerilatedDesign final : public Design {
  public:
    explicit VerilatedDesign(const char* waves) {
        context.threads(1);
        context.traceEverOn(VM_TRACE);
        model = new Vtop(&context);
#if VM_TRACE
        trace = new Trace;
        model->trace(trace, 99);
        trace->open(waves);
#endif
    }

    ~VerilatedDesign() override {
        // Verilator's destructors use the thread's latest context, which may be another device's.
        Verilated::threadContextp(&context);
#if VM_TRACE
        trace->close();
        delete trace;
#endif
        delete model;
    }

    Pin find(const char* name) override {
#define PORT(port, member, bits) \
    if (!std::strcmp(name, port)) return {reinterpret_cast<uint8_t*>(&model->member), bits};
#include "ports.inc"
        for (const auto& scope : *context.scopeNameMap()) {
            if (const VerilatedVar* wire = scope.second->varFind(name)) {
                return {static_cast<uint8_t*>(wire->datap()), unsigned(wire->entBits())};
            }
        }
        return {};
    }

    void evaluate(uint64_t time) override {
        model->eval();
#if VM_TRACE
        trace->dump(time);
#endif
    }

  private:
    VerilatedContext context;
    Vtop* model;
#if VM_TRACE
    Trace* trace;
#endif
};

}  // namespace

Design* make_design(const char* waves) { return new VerilatedDesign(waves); }
