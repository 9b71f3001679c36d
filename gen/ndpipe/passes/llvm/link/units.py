"""Each file of the library as IR that is ready to paste into a module, kept in the cache."""

from __future__ import annotations

import functools
import json
import re
from pathlib import Path

from ndpipe import cache, tools
from ndpipe.library import Source, Target
from ndpipe.passes.llvm import division, prepare, undefined

_STATEMENT = re.compile(
    r"^(?P<type>%\S+) = type .*"
    r"|^(?P<variable>@\S+) = .*"
    r"|^declare .*?(?P<declared>@[^\s(]+)\(.*"
    r"|^define .*?(?P<defined>@[^\s(]+)\((?s:.*?)\n\}",
    re.MULTILINE,
)
# Numbered attributes and metadata would clash with the user's.
_NUMBERED = re.compile(r" #\d+|,? ![\w.]+ !\d+| *; .*")
_LINKAGE = re.compile(r"^define (?:dso_local |internal )*")


@functools.cache
def statements(source: Source, target: Target) -> dict[str, str]:
    """By name, with its @ or %. Types and variables have names that no user can write."""

    def make(folder: Path) -> None:
        text = prepare.flatten(prepare.rewrite(source.compile(target)))
        (folder / "unit.json").write_text(json.dumps(_split(text, source.path.stem)))

    files = __file__, prepare.__file__, division.__file__, undefined.__file__
    makers = [Path(file).read_bytes() for file in files]
    key = [tools.version("clang"), source.path.stem, source.text, *source.arguments(target)]
    return json.loads((cache.cached("library", key + makers, make) / "unit.json").read_text())


def _split(text: str, stem: str) -> dict[str, str]:
    own = {found["type"] or found["variable"] for found in _STATEMENT.finditer(text)}

    def rename(name: re.Match[str]) -> str:
        return f"{name[0][0]}library-{stem}.{name[0][1:]}" if name[0] in own else name[0]

    result: dict[str, str] = {}
    for found in _STATEMENT.finditer(re.sub(r"[@%][\w.]+", rename, text)):
        statement = found[0] if found["variable"] else _NUMBERED.sub("", found[0])
        if found["declared"] and "ptr" not in statement and "@llvm." not in statement:
            statement += f" {division.PURE}"
        name = next(filter(None, found.groups()))
        result[name] = _LINKAGE.sub("define internal ", statement)
    return result
