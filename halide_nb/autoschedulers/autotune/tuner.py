"""Spends the time: on seeds, then on the search, and then on a final race and on pruning."""

from __future__ import annotations

import os
import time
import warnings
from contextlib import suppress
from dataclasses import dataclass
from random import Random

from halide_nb import autoschedulers as auto
from halide_nb.autoschedulers.autotune.draft import Draft, Subject
from halide_nb.autoschedulers.autotune.moves import Moves
from halide_nb.autoschedulers.autotune.pins import Pins
from halide_nb.autoschedulers.autotune.proposals import Candidate, Proposer
from halide_nb.autoschedulers.autotune.pruning import simplifications, tidied
from halide_nb.autoschedulers.autotune.search import CLEAR_WIN, Entry, Search, log
from halide_nb.autoschedulers.autotune.sheet import GUARD, Sheet, with_tail

# Shares of the time, at which each part ends.
_SEEDING, _SEARCHING, _RACING, _PRUNING = 0.3, 0.88, 0.93, 1.0
_EFFORT_PER_SECOND = 300  # about 7% of what the planner could do
_LONG = 15.0  # seconds, from which more workers and profiles repay their cost
_MOST_WORKERS = 8
_FINALISTS, _FINAL_ROUNDS = 3, 10
_PRUNING_ROUNDS, _CLOSE = 5, 1.03
_CONFIRMING = 3  # times the winner's compile
_TICK, _CLOSING = 0.1, 0.5  # seconds


@dataclass(frozen=True)
class Parameters:
    seconds: float = 60
    """How long to take, start-up included."""
    parallelism: int = 16
    """The threads to schedule for and to measure with."""
    pin: str = ""
    """What to keep of the present schedule: Funcs, or their directives, as in `f, g.parallel`."""
    any_size: bool = False
    """Guard every tail, even where shifting it is faster, so that no size is too small."""
    workers: int = 0
    """How many candidates are under way at once. With 0, one for each core here, up to 8."""
    seed: int = 0
    """For the choice of moves."""


class _OutOfTimeError(Exception):
    pass


class Tuner:
    def __init__(self, request: auto.Request, parameters: Parameters) -> None:
        self._request, self._parameters, self._start = request, parameters, time.monotonic()
        self._seconds = max(parameters.seconds - _CLOSING, parameters.seconds * 0.8)
        self._is_long, self._end, self._reported = parameters.seconds >= _LONG, 1.0, 0.0
        cores = min(parameters.parallelism, os.cpu_count() or 1, _MOST_WORKERS)
        self._workers = parameters.workers or (cores if self._is_long else 1)
        self._pins = Pins(parameters.pin, request.algorithm, request.schedule)
        processor = auto.Processor.of(request.target, parameters.parallelism)
        self._subject, rng = Subject(request.algorithm, processor), Random(parameters.seed)
        self._proposer = Proposer(request, self._subject, rng, self._pause)
        self._plain = self._proposer.plain()
        reference, left = self._plain.draft.schedule, self._seconds * (1 - self._share)
        self._trials = auto.Trials[Entry](request, reference, left, processor.cores, self._workers)
        moves = Moves(self._proposer, rng, parameters.any_size)
        self._search = Search(self._trials, moves, self._pins, rng, self._workers)
        self._guess = Draft(self._subject, Sheet.of(request.schedule))
        self._winner: Draft | None = None
        self._fastest = float("inf")

    def run(self) -> auto.Schedule:
        """If nothing could be measured in time, it is the present schedule or the model's."""
        with self._trials, suppress(KeyboardInterrupt, _OutOfTimeError):
            try:
                self._sow()
                self._improve()
            except auto.UnmeasurableError as error:
                reason = f"Autotune measured nothing, for the pipeline fails: {error}"
                warnings.warn(reason, RuntimeWarning, stacklevel=1)
            if best := self._search.best:
                best = self._final_race(best)
                with suppress(_OutOfTimeError):
                    self._end = _PRUNING - self._reserve(best)
                    self._prune(best)
                self._end = _PRUNING
                self._confirm(self._winner or best.draft)
        best = self._search.best
        if best is None and self._pins.funcs and self._search.failure:
            raise auto.HalideError(
                f"No schedule that keeps the pins works:\n{self._search.failure}"
            )
        draft = self._winner or (best.draft if best else self._guess)
        return tidied(draft, self._pins.funcs).written()

    @property
    def _share(self) -> float:
        return (time.monotonic() - self._start) / self._seconds

    def _pause(self) -> None:
        if (now := time.monotonic()) > self._reported + _TICK:
            self._reported, best = now, self._search.best
            self._fastest = min(self._fastest, best.seconds if best else self._fastest)
            progress = min(self._share, 1), self._fastest if best else None, best is not None
            self._request.report(auto.Progress(*progress))
        if self._share > self._end:
            raise _OutOfTimeError

    def _sow(self) -> None:
        search, own = self._search, self._guess
        has_own = any(own.sheet.funcs.values())
        if has_own and self._parameters.any_size:
            own = self._guarded(own)
        for seed in (Candidate(own),) * has_own + (self._plain,):
            if (entry := search.sow(seed)) and not has_own:
                self._guess = entry.draft
        search.start_waiting()
        seeds = self._proposer.seeds(int(self._parameters.seconds * _EFFORT_PER_SECOND))
        is_first = not has_own
        self._end = 1 - _SEEDING  # the model's first seed is worth waiting for
        with suppress(_OutOfTimeError):
            while True:
                with self._trials.thinking():
                    if (proposed := next(seeds, None)) is None:
                        return
                    if (entry := search.sow(proposed)) and is_first:
                        self._guess, is_first = entry.draft, False
                self._end = _SEEDING
                self._listen(0)

    def _guarded(self, draft: Draft) -> Draft:
        sheet = draft.sheet
        for func in sheet.funcs.keys() - self._pins.funcs:
            sheet = sheet.setting(func, (with_tail(it, GUARD) for it in sheet[func]))
        return draft.becoming(sheet)

    def _listen(self, patience: float) -> None:
        for entry, outcome in self._trials.finished(patience):
            self._search.hear(entry, outcome)
        self._search.start_waiting()
        self._pause()

    def _improve(self) -> None:
        search = self._search
        with suppress(_OutOfTimeError):
            while not search.is_exhausted:
                best = search.best
                self._end = _SEARCHING - self._reserve(best) if best else _PRUNING
                can_think = search.has_room and not search.is_stuck
                self._listen(0 if can_think else _TICK)
                if search.has_room and not search.is_stuck:
                    with self._trials.thinking():
                        search.step(self._share / _SEARCHING, self._is_long)
        self._end = _PRUNING
        while self._trials and self._share < _RACING:
            for entry, outcome in self._trials.finished(_TICK):
                search.hear(entry, outcome)
            self._pause()
        self._trials.abandon()

    def _final_race(self, best: Entry) -> Entry:
        """A close one may have lost only to noise."""
        close = [it for it in self._search.measured if it.score < best.score * _CLOSE]
        close = [
            it
            for it in close
            if it is not best and it.draft.sheet.shifted <= best.draft.sheet.shifted
        ]
        for entry in sorted(close, key=lambda it: it.score)[:_FINALISTS]:
            if self._share < _RACING and self._ratio(entry.draft, best, _FINAL_ROUNDS) < CLEAR_WIN:
                self._search.best = best = entry
        return best

    def _prune(self, best: Entry) -> None:
        """Each shorter schedule races the winner itself, so that small losses cannot add up."""
        draft, allowed = tidied(best.draft, self._pins.funcs), 1.0
        for simplify, price in simplifications(draft, best.shares):
            self._pause()
            shorter = draft.becoming(simplify(draft.sheet))
            if (
                shorter.key != draft.key
                and shorter.is_legal()
                and self._pins.are_kept_by(shorter.schedule)
            ):
                ratio = self._ratio(shorter, best, _PRUNING_ROUNDS)
                if ratio < max(price, allowed):
                    self._winner = draft = shorter
                    allowed = max(allowed, ratio)

    def _reserve(self, best: Entry) -> float:
        is_special = bool(best.draft.sheet.specialized)
        return is_special * _CONFIRMING * best.compile_seconds / self._parameters.seconds

    def _confirm(self, draft: Draft) -> None:
        """Specialisations were tried without their general cases, which must compile too."""
        if draft.written() != draft.schedule:
            self._trials.abandon()
            self._trials.time(Entry(Candidate(draft)), draft.written())
            if (outcome := self._outcome()).failure and not outcome.is_late:
                general = [it for it in self._search.measured if not it.draft.sheet.specialized]
                self._winner = (
                    min(general, key=lambda it: it.score).draft if general else self._plain.draft
                )

    def _ratio(self, draft: Draft, rival: Entry, rounds: int) -> float:
        pair = rival.draft.schedule, rival.seconds
        self._trials.time(rival, draft.schedule, pair, rounds=rounds, must_be_close=True)
        return self._outcome().ratio or float("inf")

    def _outcome(self) -> auto.Outcome:
        while True:
            self._pause()
            for _, outcome in self._trials.finished(_TICK):
                log.debug("final: %s", outcome.failure or outcome.ratio or outcome.seconds)
                return outcome
