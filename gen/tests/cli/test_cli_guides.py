"""Every command in the tutorial prints what the page shows."""

import re
import shutil

import pytest
from kernel_rig import EXAMPLES, ROOT

CONSOLE = re.compile(r"^```console\n(.*?)^```", re.MULTILINE | re.DOTALL)


def commands(page):
    blocks = CONSOLE.findall((ROOT / "docs" / page).read_text())
    assert any("$ ndpipe " in block for block in blocks), f"{page} shows no command"
    for block in blocks:
        for session in block.split("$ ndpipe ")[1:]:
            command, *shown = session.splitlines()
            yield pytest.param(command, shown, id=f"{page}: {command[:70]}")


@pytest.mark.parametrize(("command", "shown"), list(commands("tutorial.md")))
def test_a_command_prints_what_is_shown(ndpipe, command, shown):
    shutil.copytree(EXAMPLES, "examples")
    done = ndpipe(command)
    printed = (done.out + done.err).splitlines()
    assert shown
    for line in shown:
        pattern = ".*".join(map(re.escape, line.split("...")))
        assert any(re.fullmatch(pattern, each) for each in printed), (line, printed)
    assert done.status == any("error:" in line for line in shown)
