"""The planted faults still fit the source, and their runner takes nothing else for a catch."""

import pytest
from plant_faults import PACKAGE, ROOT, Fault, Unproven, catcher, read_faults, with_fault

FAULTS = read_faults()


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_still_fits(name):
    """If its line has been rewritten, give faults.toml the same fault in the new words."""
    fault = FAULTS[name]
    compile(with_fault(fault, PACKAGE), fault.file, "exec")
    assert fault.tests
    for test in fault.tests:
        file, function = test.partition("[")[0].split("::")
        assert f"def {function}(" in (ROOT / file).read_text()


@pytest.fixture
def plant(tmp_path):
    """Plants a fault in a package of one line, which has one test."""
    package, test = tmp_path / "source" / "toy", tmp_path / "test_toy.py"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text("def double(x): return 2 * x\n")
    test.write_text("import toy\ndef test_double(): assert toy.double(3) == 6\n")
    return lambda *edit: catcher(Fault("", "__init__.py", *edit, [str(test)]), package)


def test_a_failed_check_is_a_catch(plant):
    assert plant("2 * x", "2 + x") == "test_double"


@pytest.mark.parametrize(
    ("text", "replacement", "complaint"),
    [
        ("2 * x", "x + x", "its tests pass"),
        ("2 * x", "2 * y", "neither passed nor failed"),
        ("2 * x", "2 *", "neither passed nor failed"),
        ("3 * x", "x", "0 times"),
        ("x", "y", "2 times"),
    ],
)
def test_a_pass_a_crash_or_a_misfit_is_no_catch(plant, text, replacement, complaint):
    with pytest.raises(Unproven, match=complaint):
        plant(text, replacement)
