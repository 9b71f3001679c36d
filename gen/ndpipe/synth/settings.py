"""The settings of one placement."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ndpipe.errors import Error, OptionError
from ndpipe.target import DEVICES, FAMILIES, Device

_LARGEST_SEED = 2**31 - 1


class DoesNotFit(Error):
    """The design needs more of some resource than the device has."""


@dataclass(frozen=True)
class Placing:
    device: str
    speed_grade: int
    seed: int = 1

    def __post_init__(self) -> None:
        grades = DEVICES[self.device].speed_grades
        if type(self.speed_grade) is not int or self.speed_grade not in grades:
            raise OptionError(
                f"--speed-grade must be {'one of ' * (len(grades) > 1)}"
                f"{', '.join(map(str, grades))}, not {self.speed_grade!r}, for the {self.device}"
            )
        if type(self.seed) is not int or not 0 <= self.seed <= _LARGEST_SEED:
            raise OptionError(
                f"--seed must be a whole number from 0 to {_LARGEST_SEED}, not {self.seed!r}"
            )


def placing(device: Device, place: bool, **choices: Any) -> Placing | None:
    """What `--place` and its options ask for. A choice that was left out is None."""
    given = {name: value for name, value in choices.items() if value is not None}
    if given and not place:
        raise OptionError(f"--{next(iter(given)).replace('_', '-')} needs --place")
    if place and not device.family.placer:
        placed = ", ".join(name for name, family in FAMILIES.items() if family.placer)
        raise OptionError(
            f"--place is only for {placed}; for {device.family.name}, give the Verilog to the "
            "vendor's tools"
        )
    if not place:
        return None
    return Placing(device.name, **{"speed_grade": device.speed_grades[0]} | given)
