"""Reads aoc's XML object manifest."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from ndpipe.errors import Location, SourceError
from ndpipe.rtl import SIGNALS, Port, RtlFunction

_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_LONGEST_LATENCY = 4096
_WIDEST_PORT = 1 << 16


class Entry(NamedTuple):
    function: RtlFunction
    models: list[Path]
    files: list[Path]
    obstacle: str
    """Why the module cannot be used, if the manifest shows that."""


def find(name: str, folders: Iterable[str]) -> Path | None:
    """An `.aoclib` from our `aocl library` is a manifest. Intel's needs its manifest beside it."""
    for folder in folders:
        library = Path(folder, name.removesuffix(".xml").removesuffix(".aoclib") + ".aoclib")
        if library.is_file() and library.read_bytes().startswith(b"<"):
            return library
        if library.with_suffix(".xml").is_file():
            return library.with_suffix(".xml")
    return None


def bundle(manifests: Sequence[Path]) -> str:
    """One manifest with all their functions, which can be read from any folder."""
    whole = Element("RTL_SPEC")
    for path in manifests:
        read(path)
        whole.extend(functions := _parse(path).findall("FUNCTION"))
        for file in (file for function in functions for file in function.iter("FILE")):
            file.set("name", str(path.absolute().parent / file.get("name", "")))
    return ElementTree.tostring(whole, encoding="unicode") + "\n"


def read(path: Path) -> list[Entry]:
    functions = _parse(path).findall("FUNCTION")
    if not functions:
        raise SourceError(f"{path}: error: this manifest has no FUNCTION inside its RTL_SPEC")
    return [_Reader(path, function).entry() for function in functions]


def _parse(path: Path) -> Element:
    try:
        return ElementTree.parse(path).getroot()
    except OSError as error:
        raise SourceError(f"{path}: error: cannot read this file: {error.strerror}") from None
    except ValueError as error:
        raise SourceError(f"{path}: error: cannot read this file: {error}") from None
    except ElementTree.ParseError as error:
        place = Location(str(path), error.position[0])
        raise SourceError.at(place, f"this is not XML: {str(error).partition(':')[0]}") from None


class _Reader:
    def __init__(self, path: Path, function: Element) -> None:
        self._path, self._function = path, function
        heading = (
            rb"<FUNCTION[^>]*\bname\s*=\s*.%s\b" % re.escape(function.get("name", "")).encode()
        )
        found = re.search(heading, text := path.read_bytes())
        self._place = Location(str(path), text.count(b"\n", 0, found.start() if found else 0) + 1)

    def entry(self) -> Entry:
        function = self._function
        inputs, outputs = (
            [Port(self._name(e, "port"), self._number(e, "width", 1, _WIDEST_PORT)) for e in found]
            for found in (function.findall(f"INTERFACE/{tag}") for tag in ("INPUT", "OUTPUT"))
        )
        controls = [
            Port(self._name(each, "port"), role=each.get("type", ""))
            for each in function.findall("INTERFACE/AVALON")
        ]
        stall_free, roles = self._flag("IS_STALL_FREE"), {port.role for port in controls}
        if len(outputs) != 1:
            raise self._error(f"a function needs one OUTPUT, and this has {len(outputs)}")
        if stall_free and not self._flag("IS_FIXED_LATENCY"):
            raise self._error('IS_STALL_FREE="yes" needs IS_FIXED_LATENCY="yes"')
        if not stall_free and (missing := {"ivalid", "ovalid", "oready"} - roles):
            raise self._error(f"a function that may stall needs an AVALON port '{min(missing)}'")
        parameters = function.findall("ATTRIBUTES/PARAMETER")
        described = RtlFunction(
            name=self._name(function, "name"),
            module=self._name(function, "module"),
            location=self._place,
            controls=tuple(controls),
            inputs=tuple(inputs),
            output=outputs[0],
            parameters=tuple(
                (self._name(each, "name"), self._number(each, "value", -(2**31), 2**31 - 1))
                for each in parameters
            ),
            latency=self._setting("EXPECTED_LATENCY", None),
            capacity=self._setting("CAPACITY", 1),
            stall_free=stall_free,
            side_effects=self._flag("HAS_SIDE_EFFECTS"),
        )
        files = self._files("REQUIREMENTS")
        return Entry(described, self._files("C_MODEL"), files, self._obstacle(roles, files))

    def _obstacle(self, roles: set[str], files: list[Path]) -> str:
        if unknown := roles - SIGNALS.keys():
            return f"ndpipe has no signal for its port of the type '{min(unknown)}'"
        if any(
            self._function.find(f"INTERFACE/{tag}") is not None
            for tag in ("AVALON_MEM", "MEM_INPUT")
        ):
            return "its module reaches memory by itself"
        if foreign := [path for path in files if path.suffix.lower() in (".vhd", ".vhdl")]:
            return f"{foreign[0].name} is VHDL"
        return ""

    def _files(self, tag: str) -> list[Path]:
        names = (each.get("name", "") for each in self._function.findall(f"{tag}/FILE"))
        paths = [self._path.parent / name for name in names]
        if missing := [path for path in paths if not path.is_file()]:
            raise self._error(f"there is no file {missing[0]}")
        return paths

    def _name(self, element: Element, attribute: str) -> str:
        if not _NAME.fullmatch(name := element.get(attribute, "")):
            raise self._error(f"the {attribute} of {element.tag} must be a name, not '{name}'")
        return name

    def _number(self, element: Element, attribute: str, least: int, most: int) -> int:
        text = element.get(attribute, "").strip()
        if not re.fullmatch(r"-?[0-9]{1,10}", text) or not least <= int(text) <= most:
            what = f"the {attribute} of {element.tag} must be a whole number from {least} to {most}"
            raise self._error(f"{what}, not '{text}'")
        return int(text)

    def _setting(self, tag: str, default: int | None) -> int:
        if (element := self._function.find(f"ATTRIBUTES/{tag}")) is not None:
            return self._number(element, "value", 0, _LONGEST_LATENCY)
        if default is None:
            raise self._error(f"this function has no {tag} among its ATTRIBUTES")
        return default

    def _flag(self, tag: str) -> bool:
        element = self._function.find(f"ATTRIBUTES/{tag}")
        value = "no" if element is None else element.get("value", "").lower()
        if value not in ("yes", "no"):
            raise self._error(f"the value of {tag} must be yes or no, not '{value}'")
        return value == "yes"

    def _error(self, what: str) -> SourceError:
        return SourceError.at(self._place, what)
