"""Fetching from a channel on the loopback address, which fails in several ways."""

import hashlib
import io
import json
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from ndpipe import tools
from ndpipe.errors import ToolError
from ndpipe.tools import catalog, managed

GROUP = catalog.Group("greeter", "the greeter", ("greeter ==1",))
PACKAGE = "greeter-1-0.tar.bz2"


def channel():
    """Its files by the ends of their addresses."""
    index = {"name": "greeter", "version": "1", "build": "0", "build_number": 0, "depends": []}
    paths = {"paths_version": 1, "paths": [{"_path": "bin/greet", "path_type": "hardlink"}]}
    members = {
        "bin/greet": "#!/bin/sh\necho hello\n",
        "info/index.json": json.dumps(index),
        "info/paths.json": json.dumps(paths),
    }
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:bz2") as tar:
        for name, text in members.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(text), 0o755
            tar.addfile(member, io.BytesIO(text.encode()))
    package = archive.getvalue()
    record = index | {"sha256": hashlib.sha256(package).hexdigest(), "size": len(package)}
    return {
        PACKAGE: package,
        "noarch/repodata.json": json.dumps({"packages": {PACKAGE: record}}).encode(),
    }


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        found = [data for end, data in self.server.files.items() if self.path.endswith(end)]
        if not found:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Length", str(len(found[0])))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(found[0])

    do_HEAD = do_GET

    def log_message(self, *args):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files = channel()
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setattr(managed, "CHANNEL", f"http://127.0.0.1:{server.server_port}/channel")
        monkeypatch.setitem(catalog.PROGRAMS, "greet", catalog.Program(GROUP, "1", ("greet",), ()))
        monkeypatch.setenv("NDPIPE_TOOLS", "conda")
        monkeypatch.setenv("NDPIPE_TOOLS_DIR", str(tmp_path / "my tools"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()


FAULTS = {
    "no channel": lambda files: {},
    "no package": lambda files: {end: data for end, data in files.items() if end != PACKAGE},
    "half a package": lambda files: files | {PACKAGE: files[PACKAGE][:150]},
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_failed_download_is_reported_and_the_next_one_works(server, fault):
    whole = server.files
    server.files = FAULTS[fault](whole)
    with pytest.raises(ToolError, match=r"(?s)cannot fetch the greeter.*try again"):
        tools.run("greet")
    assert not managed.installed(GROUP)
    server.files = whole
    assert tools.run("greet").stdout == "hello\n"


def test_a_damaged_program_is_named_and_then_fetched_again(server):
    for damage in (lambda file: file.unlink(), lambda file: file.write_text("#!/bin/sh\nec")):
        damage(tools.path("greet"))
        with pytest.raises(ToolError, match=r"damaged: .*bin/greet is missing or has changed"):
            tools.run("greet")
        assert tools.run("greet").stdout == "hello\n"


@pytest.mark.parametrize("name", ["a b", "a;b", "$a", "a'b"])
@pytest.mark.parametrize("program", ["verilator", "iverilog"])
def test_a_folder_whose_name_would_reach_a_shell_is_refused(server, monkeypatch, program, name):
    monkeypatch.setenv("NDPIPE_TOOLS_DIR", str(managed.directory().with_name(name)))
    with pytest.raises(ToolError, match=r"(?s)cannot run from.*NDPIPE_TOOLS_DIR"):
        tools.path(program)
