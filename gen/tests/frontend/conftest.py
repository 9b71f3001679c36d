import textwrap
from pathlib import Path

import pytest

from ndpipe.errors import SourceError
from ndpipe.frontend import load
from ndpipe.options import parse_options


@pytest.fixture
def load_text(tmp_path, monkeypatch):
    """Loads source as `k.cl` in an empty working directory. Its first line of code is line 1."""
    monkeypatch.chdir(tmp_path)

    def load_text(source, *options):
        Path("k.cl").write_text(textwrap.dedent(source).lstrip("\n"))
        return load("k.cl", parse_options(options))

    return load_text


@pytest.fixture
def refusal(load_text):
    """The message with which source is refused."""

    def refusal(source, *options):
        with pytest.raises(SourceError) as caught:
            load_text(source, *options)
        return str(caught.value)

    return refusal
