"""Properties of NAME=VALUE: what is written is read back, and nothing causes a crash."""

import io
from contextlib import chdir, suppress

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from kernel_rig import build

from ndpipe import Error, LaunchError
from ndpipe.cli.launches import make_launches
from ndpipe.cli.parser import Request
from ndpipe.cli.values import Reader
from ndpipe.host.call import check_launch

TYPES = {"char": "i1", "ushort": "u2", "int": "i4", "long": "i8", "ulong": "u8", "float": "f4"}
PARAMETERS = {
    **{f"many_{name}": f"global {name} *a" for name in [*TYPES, "int3", "Pair"]},
    **{f"one_{name}": f"{name} a" for name in [*TYPES, "int3", "Pair"]},
    "room": "local int *a",
}

quick = settings(derandomize=True, database=None, deadline=None, max_examples=150)
vectors = st.sampled_from(list(TYPES)).flatmap(
    lambda name: st.tuples(st.just(name), arrays.arrays(TYPES[name], st.integers(1, 5)))
)
# Counts stay small or absurd, since a few thousand million elements would really be made.
WORDS = ["zeros", "random", "local", "null", "@", "@room.a", "@many_int.a", ".npy", ".", "", " "]
NUMBERS = ["0", "1", "3", "-1", "-0", "0.5", "1e39", "1e999", "inf", "-inf", "nan", "0x1p-200"]
HUGE = [str(2**63), str(-(2**64)), "9" * 5000, "0x" + "f" * 5000]
fields = st.sampled_from(WORDS + NUMBERS + HUGE) | st.text("01x-+e._/é\udcff", max_size=3)
texts = st.builds(str.join, st.sampled_from(":,"), st.lists(fields, max_size=4)) | st.builds(
    "random:3:{}:{}".format, fields, fields
)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """Gives the value of a kernel's only argument, once its launch has been accepted."""
    folder = tmp_path_factory.mktemp("values")
    kernels = (f"kernel void {name}({parameter}) {{}}\n" for name, parameter in PARAMETERS.items())
    (folder / "k.cl").write_text("typedef struct { int n; float x; } Pair;\n" + "".join(kernels))
    built = build(folder / "k.cl")._built

    def read(kernel, text, file=None):
        if file is not None:
            (folder / text).write_bytes(file)
        with chdir(folder):
            (launch,) = make_launches(built, [Request(kernel, values={"a": text})], Reader(1))
        check_launch(built, launch)
        return launch.args[0]

    return read


def saved(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


@quick
@given(vectors, st.booleans())
def test_printed_numbers_are_read_back(read, vector, hexadecimal):
    name, array = vector
    array = np.where(array == array, array, array.dtype.type(0))  # NaN's payload has no spelling
    in_hex = float.hex if name == "float" else hex
    words = [in_hex(number.item()) if hexadecimal else str(number) for number in array]
    assert read(f"many_{name}", ",".join(words) + ",").tobytes() == array.tobytes()
    assert read(f"one_{name}", words[0]).tobytes() == array[0].tobytes()


@quick
@given(vectors, st.sampled_from("<>"), st.sampled_from(["a.npy", "A.NPY"]))
def test_files_are_read_back(read, vector, order, file):
    name, array = vector
    stored = saved(array.astype(array.dtype.newbyteorder(order)))
    assert read(f"many_{name}", file, stored).tobytes() == array.tobytes()
    assert read(f"many_{name}", "a.bin", array.tobytes()).tobytes() == array.tobytes()


@quick
@given(vectors.filter(lambda v: np.isfinite(v[1]).all() and v[1].min() < v[1].max()))
def test_random_numbers_lie_within_their_bounds(read, vector):
    name, array = vector
    values = read(f"many_{name}", f"random:20:{array.min()}:{array.max()}")
    assert len(values) == 20 and array.min() <= values.min() <= values.max() < array.max()


@pytest.mark.parametrize("text", ["1e39", "1e999", "-1e999", "9" * 400])
def test_a_finite_number_is_never_read_as_infinity(read, text):
    with pytest.raises(LaunchError, match="too large"):
        read("one_float", text)


@settings(quick, max_examples=600)
@given(st.sampled_from(list(PARAMETERS)), texts)
@example("many_int", "zeros:" + HUGE[-1])
@example("one_long", HUGE[-1])
def test_any_text_gives_a_value_or_an_error(read, kernel, text):
    with suppress(Error):
        read(kernel, text)


@pytest.mark.filterwarnings("ignore")  # NumPy's and Python's, about odd headers
@settings(quick, max_examples=400)
@given(
    st.sampled_from(["many_int", "many_Pair", "one_int"]),
    st.integers(0, 70),
    st.integers(0, 8),
    st.binary(max_size=3) | st.sampled_from([b"{[]:", b"'O'", b"()", b"-", b"b", b"1:1,", b"'V0'"]),
)
def test_any_damage_to_a_file_gives_a_value_or_an_error(read, kernel, at, lost, junk):
    whole = saved(np.arange(4, dtype=np.int32))
    with suppress(Error):
        read(kernel, "a.npy", whole[:at] + junk + whole[at + lost :])
