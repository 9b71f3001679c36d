"""A kernel's text with its optional parts marked. It stays a valid kernel without any of them."""

import itertools
import re
from dataclasses import dataclass, replace

from random_kernels.case import KERNEL, Case

_INNERMOST = re.compile(r"⟦(\d+)¦([^⟦⟧¦]*)¦([^⟦⟧]*)⟧")


class Marker:
    """Wraps a part as ⟦number¦what replaces it¦text⟧. Parts nest."""

    def __init__(self):
        self._numbers = itertools.count()

    def optional(self, text, instead=""):
        return f"⟦{next(self._numbers)}¦{instead}¦{text}⟧"


@dataclass(frozen=True)
class Draft:
    settings: Case
    """With no text, and with options that may name an argument that is left out."""
    attributes: str
    body: str
    results: dict[str, str]
    """Here and in the next three, a text is written only if its key, a pattern, is mentioned."""
    variables: dict[str, str]
    parameters: dict[str, str]
    prelude: dict[str, str]
    dropped: frozenset = frozenset()
    """Numbers of marked parts, options, and "cramped"."""

    def without(self, parts):
        return replace(self, dropped=self.dropped | set(parts))

    def parts(self):
        """Those that are still there, the largest first."""
        sizes = self._written()[1]
        case = self.case()
        marked = sorted(sizes, key=lambda number: -sizes[number])
        return [*case.options, *["cramped"] * bool(case.cramped), *marked]

    def case(self):
        case = replace(self.settings, text=_indented(self._written()[0]))

        def applies(option):
            named = re.search(rf"={KERNEL}\.(\w+)=", option)
            return option not in self.dropped and (not named or named[1] in case.parameters)

        cramped = None if "cramped" in self.dropped else case.cramped
        return replace(case, options=list(filter(applies, case.options)), cramped=cramped)

    def _written(self):
        """The text, and the size of each marked part that is still in it."""
        sizes = {}

        def plain(text):
            inner = {}

            def settle(found):
                number = int(found[1])
                inner[number] = len(found[3])
                return found[2] if number in self.dropped else f"«{number}»{found[3]}"

            while "⟦" in text:
                text = _INNERMOST.sub(settle, text)
            sizes.update({int(k): inner[int(k)] for k in re.findall(r"«(\d+)»", text)})
            return re.sub(r"«\d+»", "", text)

        def needed(table, text):
            """An entry may mention those before it."""
            found = []
            for name, entry in reversed(table.items()):
                if re.search(rf"(?<![.\w]){name}\b", "\n".join([text, *found])):
                    found.insert(0, plain(entry))
            return found

        body = plain(self.body)
        results = needed(self.results, body)
        if results:
            body += f"\nout[{'id' if self.settings.local_size else 0}] = {' + '.join(results)};"
        body = "\n".join([*needed(self.variables, body), body])
        parameters = ",\n".join(needed(self.parameters, body) or [self.parameters["out"]])
        kernel = f"{plain(self.attributes)}\n__kernel void {KERNEL}({parameters}) {{\n{body}\n}}"
        return "\n".join([*needed(self.prelude, kernel), kernel]), sizes


def _indented(text):
    lines, depth = [], 0
    for line in (line.strip() for line in text.splitlines()):
        if line not in ("", ";"):
            lines.append("    " * (depth - line.startswith("}")) + line)
            depth += line.count("{") - line.count("}")
        elif line and lines[-1].endswith(":"):
            lines[-1] += ";"
    return "\n".join([*lines, ""])
