"""Quick benchmarks, and what can honestly be said of two of them."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

_FEWEST_RUNS, _MOST_RUNS = 5, 2000
_SHORTEST_BURST, _LONGEST_BURST = 0.04, 0.4  # seconds
_LEAST_NOISE = 0.05  # bursts of the same code, seconds apart, differ by this much


@dataclass(frozen=True)
class Timing:
    """The result of a benchmark, in seconds. Noise only ever adds time, so `best` is the figure."""

    best: float
    median: float
    runs: int

    def is_within_noise_of(self, other: "Timing") -> bool:
        """Whether the slower one's best run could be an ordinary run of the faster."""
        faster, slower = sorted((self, other), key=lambda timing: timing.best)
        return slower.best <= max(faster.median, faster.best * (1 + _LEAST_NOISE))

    def __str__(self) -> str:
        if self.runs == 1:
            return "one run"
        return f"best of {self.runs} runs, median {format_seconds(self.median)}"


def time_once(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def benchmark(run: Callable[[], object], first: float) -> Timing:
    """Time a burst of calls. The first has been made, and is enough if it was very slow."""
    samples, spent = [first], first
    while spent < _LONGEST_BURST and len(samples) < _MOST_RUNS:
        if spent >= _SHORTEST_BURST and len(samples) >= _FEWEST_RUNS:
            break
        samples.append(time_once(run))
        spent += samples[-1]
    return Timing(min(samples), statistics.median_low(samples), len(samples))


def describe_change(old: Timing, new: Timing) -> str:
    if new.is_within_noise_of(old):
        return "within noise"
    ratio = max(old.best, new.best) / min(old.best, new.best)
    digits = 2 if ratio < 2 else 1 if ratio < 20 else 0
    direction = "faster" if new.best < old.best else "slower"
    return f"{ratio:.{digits}f}\N{MULTIPLICATION SIGN} {direction}"


def format_seconds(seconds: float) -> str:
    """Three significant digits, in the unit that suits them."""
    seconds = float(f"{seconds:.3g}")
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:#.3g}".rstrip(".") + f" {unit}"
