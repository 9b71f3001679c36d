"""Plants the faults of faults.toml, one at a time, and checks that the tests named catch each.

The faults go into a copy of the source. The tests first run on a sound copy, where they must pass.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parents[4]
PACKAGE = ROOT / "gen" / "ndpipe"

_VERDICTS = ("assert ", "AssertionError", "Failed: ")
"""How pytest begins the message of a check that failed, unlike that of a crash."""


class Fault(NamedTuple):
    effect: str
    file: str
    text: str
    replacement: str
    tests: list[str]


class Unproven(Exception):
    """A run did not show what it was meant to."""


def read_faults():
    listed = tomllib.loads(Path(__file__).with_name("faults.toml").read_text())
    return {name: Fault(**fields) for name, fields in listed.items()}


def with_fault(fault, package):
    """The text of the fault's file, once it is planted."""
    sound = (package / fault.file).read_text()
    if (count := sound.count(fault.text)) != 1:
        raise Unproven(f"{fault.file} holds {fault.text!r} {count} times")
    return sound.replace(fault.text, fault.replacement)


def first_failure(tests, fault=None, package=PACKAGE):
    """Runs tests on a copy of the package. Returns the name of the first to fail, or None."""
    with tempfile.TemporaryDirectory() as folder:
        copy, results = Path(folder, package.name), Path(folder, "results.xml")
        shutil.copytree(package, copy)
        if fault:
            (copy / fault.file).write_text(with_fault(fault, copy))
        # The cache can be shared: its keys hold a digest of the source that is running.
        path = os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")]))
        flags = ["-x", "-q", "--tb=short", "-p", "no:cacheprovider", f"--junitxml={results}"]
        run = subprocess.run(
            [sys.executable, "-m", "pytest", *flags, *tests],
            cwd=ROOT,
            env=os.environ | {"PYTHONPATH": path},
            capture_output=True,
            text=True,
        )
        cases = list(ElementTree.parse(results).iter("testcase")) if results.exists() else []
    endings = [(case, ending) for case in cases for ending in case]
    if run.returncode == 0 and not endings:
        return None
    match endings:
        case [(case, end)] if end.tag == "failure" and end.get("message").startswith(_VERDICTS):
            return case.get("name")
    output = run.stdout[-3000:] + run.stderr[-3000:]
    raise Unproven(f"the tests neither passed nor failed a check:\n{output}")


def catcher(fault, package=PACKAGE):
    """The test that catches the fault."""
    if test := first_failure(fault.tests, fault, package):
        return test
    raise Unproven("its tests pass")


def main():
    faults = read_faults()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="FAULT", help="by default, all of them")
    names = parser.parse_args().names or list(faults)
    if unknown := [name for name in names if name not in faults]:
        parser.error(f"there is no fault {unknown[0]}; choose from {', '.join(faults)}")
    tests = dict.fromkeys(test for name in names for test in faults[name].tests)
    if failed := first_failure(tests):
        sys.exit(f"{failed} fails with no fault planted")
    missed = 0
    for name in names:
        try:
            print(f"{name}: caught by {catcher(faults[name])}", flush=True)
        except Unproven as reason:
            print(f"{name}: NOT CAUGHT: {reason}", flush=True)
            missed += 1
    sys.exit(f"{missed} of {len(names)} faults were not caught" if missed else 0)


if __name__ == "__main__":
    main()
