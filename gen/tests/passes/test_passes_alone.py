"""Each pass alone, on the example of its name in `examples/`, as printed IR.

An example is a kernel `k`, and below it a comment with its IR before and after the pass. Only the
lowering runs first, and the passes that a line `// after:` names. A line `// options:` gives build
options. `REWRITE=1 pytest` on this file writes the comments anew.
"""

import os
import re
from collections import defaultdict
from pathlib import Path

import pytest
from kernel_rig import lowered

import ndpipe
from ndpipe.errors import OptionError
from ndpipe.ir import Loop, every
from ndpipe.ir.sizes import Sizes
from ndpipe.ir.text import to_text
from ndpipe.options import parse_options
from ndpipe.passes import pipeline
from ndpipe.passes.pipeline import PASSES, SIZED_PASSES, checked, run_pass
from ndpipe.passes.transforms.dead import remove_dead

EXAMPLES = Path(__file__).with_name("examples")
STEPS = {step.name: step for step in PASSES}
NAMES = [*STEPS, *SIZED_PASSES]
START = "\n/* before:\n"


def run(name, kernel, options):
    if name in STEPS:
        return run_pass(STEPS[name], kernel, options)
    loops = frozenset(loop.number for loop in every(Loop, kernel.body))
    sizes = Sizes(2, defaultdict(lambda: 2), defaultdict(lambda: 2), speculative=loops)
    return checked(name, SIZED_PASSES[name](kernel, sizes), options)


def printed(kernel):
    """Without dead operations, so that their removal alone does not count as a change."""
    patterns = " ".join(address.pattern for address in kernel.addresses.values())
    text = to_text(kernel if kernel.setup else remove_dead(kernel))
    text += "".join(f"loop {number}: {demand}\n" for number, demand in kernel.demands.items())
    return text + f"addresses: {patterns}\n" * bool(patterns)


def words(text, key):
    return " ".join(re.findall(rf"^// {key}:(.*)", text, re.MULTILINE)).split()


@pytest.mark.parametrize("name", NAMES)
def test_a_pass_changes_its_example_as_the_file_shows(name):
    source = EXAMPLES / f"{name}.cl"
    text = source.read_text()
    options = parse_options(words(text, "options"))
    kernel = lowered(source, *words(text, "options"))["k"]
    for earlier in words(text, "after"):
        kernel = run(earlier, kernel, options)
    before = printed(kernel)
    after = printed(run(name, kernel, options))
    assert after != before
    wanted = f"{text.partition(START)[0]}{START}{before}\nafter:\n{after}*/\n"
    if os.environ.get("REWRITE"):
        source.write_text(wanted)
    assert source.read_text() == wanted


def test_every_example_has_a_pass():
    assert {path.stem for path in EXAMPLES.iterdir()} <= set(NAMES)


@pytest.mark.parametrize(("asked", "shown"), [("narrow", ["narrow"]), ("all", pipeline.NAMES)])
def test_print_after_shows_each_pass_once(asked, shown, capsys):
    design = ndpipe.build(EXAMPLES / "coalesce.cl", [f"--print-after={asked}"])
    assert design.report["kernels"]  # whose advice builds the kernel again
    out, err = capsys.readouterr()
    assert re.findall(r"^after (.*):\nkernel k$", err, re.MULTILINE) == list(shown)
    assert "store [p 3x1]" in err
    assert not out


def test_print_after_lists_the_passes_when_it_names_none():
    with pytest.raises(OptionError, match=r"--print-after=narow names no pass.* narrow, "):
        ndpipe.build(EXAMPLES / "coalesce.cl", ["--print-after=narow"])
