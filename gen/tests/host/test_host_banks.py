"""`--bank` and `--cache`: their names, the manifest, and buffers that two banks would share."""

import numpy as np
import pytest

import ndpipe

SOURCE = """
__kernel void add(__global const int *a, __constant int *b, __global int *sum, int n) {
    size_t i = get_global_id(0);
    sum[i] = a[i] + b[i] + n;
}
"""


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("banks") / "add.cl"
    path.write_text(SOURCE)
    return path


@pytest.fixture(scope="module")
def design(source):
    return ndpipe.build(source, ["--bank", "add.b=2", "--bank=add.sum=1"])


def add(a, b, total):
    return ndpipe.Launch("add", [a, b, total, 1], global_size=4)


def test_the_manifest_gives_each_buffers_master(design):
    assert design.manifest["masters"] == ["m_axi_gmem", "m_axi_gmem1", "m_axi_gmem2"]
    masters = [arg.get("master") for arg in design.manifest["kernels"]["add"]["args"]]
    assert masters == ["m_axi_gmem", "m_axi_gmem2", "m_axi_gmem1", None]


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--bank=ad.a=1", "--bank ad.a: this build has no kernel 'ad'; did you mean 'add'"),
        ("--bank=add.summ=1", "'summ' of add does not exist; did you mean 'sum'"),
        ("--cache=add.n=64", "--cache add.n: .* not a __global or __constant .* from a, b, sum"),
    ],
)
def test_a_name_must_be_a_buffers(source, option, message):
    with pytest.raises(ndpipe.OptionError, match=message):
        ndpipe.build(source, [option])


def test_two_banks_may_share_what_is_only_read(design):
    a, total = np.arange(4, dtype=np.int32), np.zeros(4, np.int32)
    design.run(add(a, a, total), engine="model")
    assert total.tolist() == [1, 3, 5, 7]


def test_two_banks_may_not_share_what_is_written(design):
    a, b, c = np.ones((3, 4), np.int32)
    with design.open(engine="model") as device:
        with pytest.raises(ndpipe.LaunchError, match=r"'a' of add is in bank 0 .* bank 1"):
            device.run(add(a, b, a))
        running = device.start(add(a, b, c))
        with pytest.raises(ndpipe.LaunchError, match="share a buffer that is written"):
            device.start(add(c, b, np.zeros(4, np.int32)))
        running.wait()
        device.run(add(c, b, a))
    assert a.tolist() == [5] * 4
