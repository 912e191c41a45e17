"""Quick benchmarks, and what can honestly be said of two of them."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from halide_nb.cost.quantities import format_bytes, format_seconds
from halide_nb.runtime.devices import Tally

_FEWEST_RUNS, _MOST_RUNS = 5, 2000
_SHORTEST_BURST, _LONGEST_BURST = 0.025, 0.4  # seconds, for each contender
_LEAST_NOISE = 0.03  # bursts of the same code differ by this much


@dataclass(frozen=True)
class Timing:
    """The result of a benchmark, in seconds. Noise only ever adds time, so `best` is the figure."""

    best: float
    quartile: float
    """A quarter of the runs took no longer than this."""
    median: float
    runs: int

    @classmethod
    def of(cls, samples: Sequence[float]) -> "Timing":
        """The summary of some runs' times."""
        ordered, count = sorted(samples), len(samples)
        return cls(ordered[0], ordered[(count + 2) // 4], ordered[(count - 1) // 2], count)

    def __str__(self) -> str:
        if self.runs == 1:
            return "one run"
        return f"best of {self.runs} runs, median {format_seconds(self.median)}"


@dataclass(frozen=True, repr=False)
class DeviceTime:
    """One call of a GPU schedule, with a wait for each kernel and each copy."""

    kernels: Tally
    copies: Tally
    """Between stages on the host and on the device. Every call pays for these."""
    arguments: Tally
    """Inputs to the device and outputs back. A version's time leaves these out."""

    def __repr__(self) -> str:
        return "; ".join(
            f"{label} {time}" + f" ({amount})" * bool(seconds)
            for label, seconds, time, amount in self.parts()
        )

    def parts(self) -> Iterator[tuple[str, float, str, str]]:
        """Each one's label and seconds, and then its time and its amount in words."""
        for label, (count, size, seconds), nouns in (
            ("kernels", self.kernels, ("launch", "launches")),
            ("copies between stages", self.copies, ("copy", "copies")),
            ("not counted: arguments in and out", self.arguments, ("copy", "copies")),
        ):
            amount = f"{count} {nouns[count != 1]}" + (f" of {format_bytes(size)}" if size else "")
            yield label, seconds, format_seconds(seconds) if count else "none", amount


@dataclass(frozen=True, repr=False)
class Comparison:
    """The times of two versions, and whether they were taken in alternating runs."""

    old: Timing
    new: Timing
    alternated: bool = False

    @property
    def speedup(self) -> float:
        """The old time over the new one."""
        return self.old.best / self.new.best

    @property
    def verdict(self) -> Literal["faster", "slower", "same"]:
        """It is "same" if the slower one's best run would be among the faster one's good runs."""
        faster, slower = sorted((self.old, self.new), key=lambda timing: timing.best)
        if slower.best <= max(faster.quartile, faster.best * (1 + _LEAST_NOISE)):
            return "same"
        return "faster" if faster is self.new else "slower"

    def __repr__(self) -> str:
        if self.verdict == "same":
            return "within noise"
        ratio = max(self.speedup, 1 / self.speedup)
        digits = 2 if ratio < 2 else 1 if ratio < 20 else 0
        return f"{ratio:.{digits}f}\N{MULTIPLICATION SIGN} {self.verdict}"


def time_once(run: Callable[[], object], clock: Callable[[], float] = time.perf_counter) -> float:
    start = clock()
    run()
    return clock() - start


def benchmark(run: Callable[[], object], samples: list[float]) -> Timing:
    """Add a burst of calls to the samples so far. An interrupt ends it early."""
    with suppress(KeyboardInterrupt):
        spent = sum(samples)
        while _wants_more(len(samples), spent):
            samples.append(time_once(run))
            spent += samples[-1]
    return Timing.of(samples)


def race(old: Callable[[], object], new: Callable[[], object]) -> Comparison:
    """Time two functions by turns, so that whatever else the machine does slows both alike."""
    olds: list[float] = []
    news: list[float] = []
    spent = 0.0
    while _wants_more(len(news), spent / 2):
        # Twice each: the first call refills the caches that the other emptied.
        for run, samples in ((old, olds), (old, olds), (new, news), (new, news)):
            samples.append(time_once(run))
            spent += samples[-1]
    return Comparison(Timing.of(olds), Timing.of(news), alternated=True)


def _wants_more(runs: int, spent: float) -> bool:
    is_enough = spent >= _SHORTEST_BURST and runs >= _FEWEST_RUNS
    return not is_enough and spent < _LONGEST_BURST and runs < _MOST_RUNS
