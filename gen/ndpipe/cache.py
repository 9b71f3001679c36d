"""Results kept on disk by content, so that nothing is built twice."""

from __future__ import annotations

import functools
import hashlib
import os
import shutil
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import platformdirs
from filelock import FileLock

from ndpipe.errors import Error

_LOADED = time.time()


def user_directory() -> Path:
    """ndpipe's folder in the user's cache, whatever NDPIPE_CACHE says."""
    return platformdirs.user_cache_path("ndpipe")


def directory() -> Path:
    """Where cached results are kept."""
    setting = os.environ.get("NDPIPE_CACHE")
    return Path(setting).expanduser().absolute() if setting else user_directory() / "builds"


def digest(parts: Iterable[str | bytes]) -> str:
    """A name for a sequence of parts. Where one part ends and the next begins matters."""
    state = hashlib.sha256()
    for part in parts:
        data = part.encode(errors="surrogatepass") if isinstance(part, str) else part
        state.update(len(data).to_bytes(8, "little"))
        state.update(data)
    return state.hexdigest()[:32]


@functools.cache
def code_digest(*only: str) -> str:
    """A digest of ndpipe's own source, for the key of anything that ndpipe generates.

    `only` narrows it to some of the package's files and folders.
    """
    package = Path(__file__).parent
    parts: list[str | bytes] = []
    roots = [package / name for name in only or [""]]
    for file in sorted(file for root in roots for file in (root, *root.rglob("*"))):
        name = file.relative_to(package)
        if file.is_file() and not any(part.startswith((".", "__pycache__")) for part in name.parts):
            parts += [name.as_posix(), file.read_bytes()]
            # This process may be running the file's earlier text, so it shares no results.
            if file.stat().st_ctime > _LOADED:
                parts.append(f"{os.getpid()} {_LOADED}")
    return digest(parts)


def cached(kind: str, key: Iterable[str | bytes], make: Callable[[Path], None]) -> Path:
    """The folder that `make` fills for this key, made only if it is not there yet.

    `make` gets an empty folder that is renamed when it returns, so it must not record that
    folder's path. If it raises, nothing is kept. A second process waits for the first.
    """
    entry = directory() / kind / digest(key)
    if os.path.isdir(entry):
        return entry
    draft = entry.with_suffix(".draft")
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(entry.with_suffix(".lock")):
            if not entry.is_dir():
                shutil.rmtree(draft, ignore_errors=True)  # left by a process that was killed
                draft.mkdir()
                try:
                    make(draft)
                    draft.rename(entry)
                finally:
                    shutil.rmtree(draft, ignore_errors=True)
    except OSError as error:
        raise Error(
            f"cannot build in the cache at {directory()}: {error}\n"
            "Set NDPIPE_CACHE to a folder that you can write to and that has room."
        ) from error
    return entry
