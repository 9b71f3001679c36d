"""The steps of a tuning, from the untuned design and a sample to the tuned design."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from numbers import Integral, Real

from ndpipe import progress
from ndpipe.choices_file import ChoicesFile
from ndpipe.compiler import Compiled, compile_program
from ndpipe.errors import LaunchError, OptionError
from ndpipe.frontend.digest import source_digest
from ndpipe.frontend.named import apply_options
from ndpipe.host.sample import Sample
from ndpipe.host.settings import DEFAULT_ENGINE, check_engine
from ndpipe.options import BuildOptions, parse_options
from ndpipe.sweep import require_extra
from ndpipe.sweep.child import Killed
from ndpipe.tuning.explanation import Explainer, unmeasured
from ndpipe.tuning.finals import Finals
from ndpipe.tuning.moves import Setting
from ndpipe.tuning.search import Search, with_settings
from ndpipe.tuning.trials import OutOfTime, Trial, Trials, workers

DEFAULT_BUDGET, _ROUTABLE = 50, 40
"""In percent: of every resource, and of the LUTs. With more, nextpnr may never finish routing."""
_LOWER_CLOCKS = (110.0,)
_CLOCK = re.compile(r"--?(clock|fmax)\b")
_ROUNDS, _MOST_ROUNDS = 3, 5
"""Of trials. There are more only while the model is found to be far off."""
_SURPRISE = 1.25
_NARROWEST_ROUND, _WIDEST_ROUND = 2, 8
_SEARCHING = 0.4
"""The share of a time limit that may go into the search."""


@dataclass(frozen=True)
class Effort:
    """`ndpipe.tune` says what each one means."""

    memory: str
    time_limit: float | None
    jobs: int | None
    scheduler: str | None
    began: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        check_engine(DEFAULT_ENGINE, self.memory, profile=False)
        limit, jobs = self.time_limit, self.jobs
        if limit is not None and not (isinstance(limit, Real) and limit > 0):
            raise OptionError(f"the time limit must be a number of seconds above 0, not {limit!r}")
        if jobs is not None and not (isinstance(jobs, Integral) and jobs > 0):
            raise OptionError(f"--jobs must be a whole number from 1 up, not {jobs!r}")
        if jobs is not None and self.scheduler:
            raise OptionError("--jobs counts local workers, and with --scheduler there are none")
        if self.scheduler:
            require_extra("--scheduler", "distributed")

    def deadline(self, share: float = 1) -> float:
        return self.began + share * (self.time_limit or math.inf)


def tune_design(
    untuned: Compiled,
    words: list[str],
    sample: Sample,
    effort: Effort,
    tell: Callable[[str], None] = lambda line: None,
) -> Compiled:
    """`words` are the options that `untuned` was built with. `tell` hears of each step."""
    # The untuned design's own options may have a clock that `#pragma ii` has lowered.
    options, program = parse_options(words), untuned.program
    if options.choices_file:
        raise OptionError("--choices is for building what has been tuned; tune without it")
    if all(launch.background for step in sample.steps for launch in step.launches):
        raise LaunchError("no launch of the sample is waited for, so there is no run time")
    digest, budgets = source_digest(program.source, options), _budgets(options)
    settings: Mapping[str, Setting] = dict.fromkeys(program.kernels, Setting())
    clock, where = options.clock, {"jobs": effort.jobs, "scheduler": effort.scheduler}
    entry, warnings = unmeasured(effort.memory), list[str]()
    with (
        suppress(OutOfTime),
        workers(
            program, options, sample, effort.memory, deadline=effort.deadline(), **where
        ) as trials,
    ):
        clocks = () if options.board or any(map(_CLOCK.match, words)) else _LOWER_CLOCKS
        clocks = [each for each in clocks if each < untuned.options.clock == options.clock]
        explainer = _run(untuned, sample, clocks, effort, trials, tell)
        winner = explainer.finals.winner.candidate
        settings, clock = winner.settings, winner.clock if clocks else clock
        entry, warnings = explainer.entry(effort.memory), explainer.warnings()
    chosen = with_settings(options, settings, clock)
    tuned = compile_program(apply_options(program, chosen), chosen)
    added = [f"--cache={k}={size}" for k, size in chosen.caches.items() if k not in options.caches]
    file = ChoicesFile(
        source=program.source.name,
        digest=digest,
        options=(*words, *added, *[f"--clock={clock:g}"] * (clock != options.clock)),
        kernels={name: settings[name].choices for name in program.kernels},
    )
    entry = {**entry, **budgets}
    return replace(tuned, tuning=entry, choices_file=file, warnings=(*tuned.warnings, *warnings))


def _budgets(options: BuildOptions) -> dict[str, float]:
    return {"budget": options.budget or DEFAULT_BUDGET, "lut_budget": options.budget or _ROUTABLE}


def _allowed(options: BuildOptions) -> dict[str, float]:
    others, luts = (replace(options.target, budget=b).allowed for b in _budgets(options).values())
    return {**others, "luts": luts["luts"]}


def _run(
    untuned: Compiled,
    sample: Sample,
    clocks: Sequence[float],
    effort: Effort,
    trials: Trials,
    tell: Callable[[str], None],
) -> Explainer:
    surveying, simulating = trials.survey(), trials.untuned()
    with progress.task("Surveying the sample on the model"):
        surveys = surveying.result()
    if not any(surveys):
        raise LaunchError("no work-item of the sample runs to its end, so there is no run time")
    allowed = _allowed(untuned.options)
    weights = [step.weight for step in sample.steps]
    search = Search(untuned, surveys, weights, effort.memory, allowed, trials.keep)
    # A design that is over the budget already may change in any way that takes no more.
    allowed |= {name: max(most, search.untuned.area[name]) for name, most in allowed.items()}
    with progress.task("Costing designs", 1) as bar:
        candidates = search.candidates(clocks, effort.deadline(_SEARCHING), bar.update)
    with progress.task("Simulating the untuned design"):
        baseline = simulating.result()
    assert baseline.area and baseline.cycles
    for name, most in _allowed(untuned.options).items():
        allowed[name] = max(most, baseline.area[name])
    finals = Finals(search, candidates, baseline, allowed)
    explainer = Explainer(untuned, search, finals)
    tell(f"costed {search.costed} designs")
    tell(explainer.line(search.untuned))
    for number in range(1, _MOST_ROUNDS + 1):
        batch = finals.next_batch(min(max(trials.width, _NARROWEST_ROUND), _WIDEST_ROUND))
        hoped = min((finals.outlook(each).time for each in batch), default=math.inf)
        running = {
            each: trials.start(each.settings, each.clock, allowed, baseline) for each in batch
        }
        with progress.task(f"Simulating the best designs, round {number}", len(batch)) as bar:
            for done, (candidate, future) in enumerate(running.items(), 1):
                try:
                    finals.trials[candidate] = future.result()
                except Killed as error:
                    finals.trials[candidate] = Trial(failure=str(error).splitlines()[0])
                except OutOfTime:
                    explainer.cut_short = True
                    continue
                bar.update(done)
                tell(explainer.line(candidate))
        if explainer.cut_short or (number >= _ROUNDS and finals.winner.time < _SURPRISE * hoped):
            break
    return explainer
