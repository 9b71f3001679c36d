"""Each kind of advice is applied as it is worded, and its gain is measured."""

import re
from pathlib import Path

import numpy as np
import pytest
from kernel_rig import EXAMPLES, build

import ndpipe

SOURCE = Path(__file__).with_name("advised.cl")
WORDS = 1 << 17


def advice_for(kernel, kind):
    found = build(SOURCE, f"--kernel={kernel}").report["kernels"][kernel]["advice"]
    (advice,) = (each for each in found if each["kind"] == kind)
    return advice


def options_in(advice):
    """What the advice quotes, as build options."""
    quoted = re.findall(r"`([^`]+)`", advice["change"])
    options = [
        word for text in quoted if text[0] == "-" and text != "--check" for word in text.split()
    ]
    options += ["-DRESTRICT=restrict"] * ("restrict" in quoted)
    options += ["-DIVDEP"] * ("#pragma ivdep" in quoted)
    attributes = ", ".join(text for text in quoted if text.endswith(")"))
    return options + [f"-DATTRIBUTES=__attribute__(({attributes}))"] * bool(attributes)


def scheduled(design, kernel, count):
    """The difference between two runs leaves out the fill of pipelines and caches."""
    is_task, cycles = design.manifest["kernels"][kernel]["kind"] == "task", []
    with design.open(check=True) as device:
        for n in (count, 2 * count):
            out, a, b = np.random.default_rng(0).integers(0, 1 << 24, (3, WORDS), np.int32)
            sizes = () if is_task else ((n,), (64,))
            cycles.append(device.run(ndpipe.Launch(kernel, [out | 1, a, b, n], *sizes)).cycles)
    return (cycles[1] - cycles[0]) / count


@pytest.mark.parametrize(
    ("kind", "kernel", "count"),
    [
        ("restrict", "chased", 128),
        ("ivdep", "compacted", 512),
        ("fp-relaxed", "summed", 512),
        ("cache", "looked_up", 32768),
        ("bus-bits", "wide", 2048),
        ("simd", "narrow", 2048),
        ("compute-units", "uneven", 2048),
    ],
)
def test_advice_on_speed_gains_what_it_promises(kind, kernel, count):
    advice = advice_for(kernel, kind)
    before, after = (
        scheduled(build(SOURCE, f"--kernel={kernel}", *options), kernel, count)
        for options in ([], options_in(advice))
    )
    promised = advice["before"] / advice["after"]
    print(f"{kind}: promised {promised:.3g}, measured {before / after:.3g}")
    assert before / after == pytest.approx(promised, rel=0.2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "kernel"), [("groups-in-flight", "held"), ("private-memory", "tabled")]
)
def test_advice_on_block_ram_saves_what_it_promises(kind, kernel):
    advice = advice_for(kernel, kind)
    before, after = (
        build(SOURCE, f"--kernel={kernel}", *options).synthesize()["block_rams"]
        for options in ([], options_in(advice))
    )
    promised = advice["before"] - advice["after"]
    print(f"{kind}: promised {promised}, measured {before - after}")
    assert before - after == pytest.approx(promised, rel=0.2, abs=1)


@pytest.mark.parametrize("name", ["scatter", "spmv", "weighted_histogram", "edges"])
def test_a_loop_that_is_as_fast_as_it_can_be_gets_no_advice(name):
    kernels = build(EXAMPLES / f"{name}.cl").report["kernels"].values()
    assert [kernel["advice"] for kernel in kernels] == [[]] * len(kernels)
