"""Writing output so that a failure never leaves half a file."""

from __future__ import annotations

import errno
import fcntl
import os
import secrets
from collections.abc import Generator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ndpipe.errors import Error


def write_all(
    directory: Path, files: Mapping[str, str | bytes], *, executable: bool = False
) -> None:
    """Writes `files`, whose names may hold subfolders, under `directory`.

    All are written beside their targets before any is renamed into place, so a full disk or a
    folder that cannot be written leaves the earlier files as they were. Neither Ctrl-C nor a second
    writer leaves a mixture of two sets.
    """
    staged: dict[Path, Path] = {}
    target = directory
    try:
        for name, content in files.items():
            target = directory / name
            target.parent.mkdir(parents=True, exist_ok=True)
            if target.is_dir():
                raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
            staged[target] = target.with_name(f".ndpipe-{secrets.token_hex(8)}")
            staged[target].write_bytes(content.encode() if isinstance(content, str) else content)
            if executable:  # by whoever may read it
                mode = staged[target].stat().st_mode
                staged[target].chmod(mode | (mode & 0o444) >> 2)
        with _alone_in(directory):
            try:
                for target, temporary in staged.items():
                    temporary.replace(target)
            except KeyboardInterrupt:
                for target, temporary in staged.items():
                    with suppress(FileNotFoundError):  # it is in place already
                        temporary.replace(target)
                raise
    except FileExistsError as error:
        raise Error(f"cannot write {target}: {error.filename} is not a folder") from error
    except OSError as error:
        raise Error(f"cannot write {target}: {error.strerror}") from error
    finally:
        for temporary in staged.values():
            with suppress(OSError):
                temporary.unlink()


@contextmanager
def _alone_in(directory: Path) -> Generator[None]:
    """Locks the folder itself, which leaves no file behind. Not every file system can."""
    with ExitStack() as stack:
        with suppress(OSError):
            handle = os.open(directory, os.O_RDONLY)
            stack.callback(os.close, handle)
            fcntl.flock(handle, fcntl.LOCK_EX)
        yield
