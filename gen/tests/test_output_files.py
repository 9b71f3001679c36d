"""Outputs are written all together or not at all."""

import pytest
from watching import contents

from ndpipe import files
from ndpipe.errors import Error


def test_files_are_written_with_their_folders(tmp_path):
    files.write_all(tmp_path / "out", {"k.v": "é\n", "k/y.npy": b"\0\xff"})
    assert contents(tmp_path / "out") == {"k.v": "é\n".encode(), "k/y.npy": b"\0\xff"}


@pytest.mark.parametrize(
    ("name", "reason"), [("folder", "Is a directory"), ("k.v/y.npy", r"k\.v is not a folder")]
)
def test_a_failed_write_changes_no_file(tmp_path, name, reason):
    files.write_all(tmp_path, {"k.v": "old", "folder/x": "old"})
    before = contents(tmp_path)
    with pytest.raises(Error, match=f"cannot write .*{reason}"):
        files.write_all(tmp_path, {"k.v": "new", name: "new"})
    assert contents(tmp_path) == before
