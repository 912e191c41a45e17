"""Chooses the next move by what has been paying, and its Func by where the time goes."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from random import Random

from halide_nb.autoschedulers import Array, HalideError, Node
from halide_nb.autoschedulers.autotune import loop_edits, place_edits
from halide_nb.autoschedulers.autotune.draft import Draft, NoMoveError
from halide_nb.autoschedulers.autotune.proposals import Candidate, Proposer
from halide_nb.autoschedulers.autotune.sheet import Sheet

Edit = Callable[[Draft, Node, Random], Draft]

# How often each is tried, until there is evidence.
EDITS: dict[Edit, float] = {
    loop_edits.rescale: 4,
    loop_edits.reorder: 1.5,
    loop_edits.unroll: 1.5,
    loop_edits.vectorize: 0.7,
    loop_edits.parallelize: 0.5,
    loop_edits.block: 0.7,
    loop_edits.stream: 0.7,
    loop_edits.shift: 1,
    loop_edits.guard: 0.3,
    loop_edits.drop: 1.5,
    place_edits.place: 3,
    place_edits.place_together: 2,
    place_edits.inline: 1,
    place_edits.absorb: 1,
    place_edits.lay_out: 1,
    place_edits.join: 1.5,
    place_edits.stage_in: 0.5,
    place_edits.clone: 0.7,
    place_edits.factor: 0.7,
    place_edits.align: 3,
    place_edits.specialize: 2,
}
_LOCAL = (loop_edits.vectorize, loop_edits.stream, place_edits.lay_out, place_edits.join)
_GUESTS_PART = 0.4
_USUAL_GAIN, _MOST_GAIN = 0.02, 0.1
_PATIENCE = 3.0  # seconds of failure that halve a move's chance
_MEMORY = 0.9
_LEAST_STAKE = 0.02


@dataclass(eq=False)
class Move:
    name: str
    prior: float
    make: Callable[[Candidate, Node], Iterator[Candidate]]
    """Some results, the likeliest first."""
    affects_guests: bool = True
    gain: float = 0.0
    seconds: float = 0.0

    @property
    def chance(self) -> float:
        return (self.prior + self.gain / _USUAL_GAIN) / (1 + self.seconds / _PATIENCE)

    def reward(self, gain: float) -> None:
        self.gain = self.gain * _MEMORY + min(max(gain, 0), _MOST_GAIN)


class Moves:
    def __init__(self, proposer: Proposer, rng: Random, any_size: bool) -> None:
        self._rng, self._any_size = rng, any_size
        self.restart = Move("restart", 1.5, lambda *_: iter([proposer.restart()]))
        self.all = [
            Move("loops", 5, lambda it, node: proposer.neighbours(it, node.array, moves=False)),
            Move("places", 4, lambda it, node: proposer.neighbours(it, node.array, moves=True)),
            self.restart,
            *(
                Move(edit.__name__, prior, partial(self._edited, edit), edit not in _LOCAL)
                for edit, prior in EDITS.items()
                if not (any_size and edit is loop_edits.shift)
            ),
        ]

    def choose(self) -> Move:
        return self._rng.choices(self.all, [it.chance for it in self.all])[0]

    def sweeping(self, draft: Draft) -> Iterator[Sheet]:
        """Changes to every Func at once, which pay too often to be left to chance."""
        if not self._any_size:
            yield replace(draft.sheet, shifted=frozenset(it.array for it in draft.graph.funcs))
        for change in (place_edits.specialized_everywhere, place_edits.aligned_everywhere):
            with suppress(HalideError):
                yield change(draft).sheet

    def subject(self, move: Move, parent: Candidate, shares: Mapping[Array, float]) -> Node:
        """A Func, by its share of the time. An inlined one has a part of its readers'."""
        draft, shares = parent.draft, shares or _predicted(parent)
        funcs, total = draft.graph.funcs, sum(shares.values()) or 1
        stored = [it for it in funcs if draft.is_stored(it)]
        own = {it: shares.get(it.array, total / len(stored)) / total for it in stored}
        stakes = dict(own)
        for node in stored if move.affects_guests else ():
            stakes[node] += _GUESTS_PART * sum(own[it] for it in draft.guests(node)[1:])
        hosts = {it: draft.readers(it) for it in funcs if it not in own}
        crowds = Counter(it for readers in hosts.values() for it in readers)
        for node, readers in hosts.items():
            stakes[node] = sum(own[it] / (1 + crowds[it]) for it in readers)
        floor = _LEAST_STAKE / len(funcs)
        return self._rng.choices(funcs, [stakes[it] + floor for it in funcs])[0]

    def _edited(self, edit: Edit, parent: Candidate, node: Node) -> Iterator[Candidate]:
        """Half the time, the same edit is made to the Funcs that are like this one."""
        seed, draft = self._rng.random(), parent.draft
        alike = [it for it in draft.graph.funcs if _kind(draft, it) == _kind(draft, node)]
        edited = edit(draft, node, Random(seed))
        if alike[1:] and self._rng.random() < 0.5:
            together = edited
            for array in (it.array for it in alike if it is not node):
                with suppress(NoMoveError, HalideError):
                    together = edit(together, together.graph[array], Random(seed))
            yield replace(parent, draft=together)
        yield replace(parent, draft=edited)


def _predicted(candidate: Candidate) -> Mapping[Array, float]:
    seconds: dict[Array, float] = defaultdict(float)
    if candidate.planner and candidate.arrangement:
        for stage, nest in candidate.arrangement.nests.items():
            seconds[stage.node.array] += candidate.planner.model.nest_seconds(nest)
    return seconds


def _kind(draft: Draft, node: Node) -> object:
    """The links of a chain are of one kind, as are the levels of a pyramid."""
    reads = [sum(map(len, stage.reads.values())) for stage in node.stages]
    place = (draft.is_root(node), draft.is_stored(node) or draft.readers(node))
    return place, node.types, len(node.box), reads
