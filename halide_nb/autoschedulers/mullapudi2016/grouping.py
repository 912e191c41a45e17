"""Merge groups of Funcs into the tiles of their consumers, the most profitable first.

A tile recomputes what it shares with its neighbours, and in return its loads are from a small set
of data. The cost is arithmetic, plus loads at a price that grows with the size of that set.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import cache
from itertools import product
from typing import NamedTuple

from halide_nb import autoschedulers as auto

_SIDES = (1, 8, 32, 128)
_WIDTHS = (64, 256, 1024)  # of the innermost loop, which has to fill vectors and cache lines
_ROW_START = 60.0  # operations that are lost at the start of each row of a tile
_TASKS_PER_CORE = 4
_LEAST_PARALLEL = 1 << 16  # operations that are worth handing to other cores


class Machine(NamedTuple):
    cores: int
    cache_bytes: int
    balance: float


class Group(NamedTuple):
    """The `members` are computed in each `tile` of the `host`."""

    host: auto.Stage
    members: frozenset[auto.Node]
    tile: tuple[int, ...]
    cost: float


def grouped(
    state: auto.Arrangement, machine: Machine, report: Callable[[float], None]
) -> list[Group]:
    """One for each stage that stays at the root."""
    best = cache(lambda host, members: min(_tilings(state, machine, host, members), key=_cost))
    groups = {stage: best(stage, frozenset()) for stage in state.nests}
    readers = {node: [it.work.stage for it in state.readers(node)] for node in state.choices}
    hosts = {stage: stage for stage in state.nests}
    while True:
        report(1 - len(groups) / max(len(state.nests), 1))
        merges = []
        for node, stages in readers.items():
            owners = {hosts[stage] for stage in stages}
            if len(owners) == 1 and not node.must_be_root and node.stages[0] in groups:
                parts = [groups[stage] for stage in (*owners, *node.stages)]
                merged = best(*owners, frozenset({node}).union(*(it.members for it in parts)))
                merges.append((sum(map(_cost, parts)) - merged.cost, node, merged))
        if not any(saving > 0 for saving, _, _ in merges):
            return list(groups.values())
        _, node, merged = max(merges, key=lambda it: it[0])
        groups = {it: group for it, group in groups.items() if it.node is not node}
        groups[merged.host] = merged
        hosts |= {stage: merged.host for member in merged.members for stage in member.stages}


def _cost(group: Group) -> float:
    return group.cost


def _tilings(
    state: auto.Arrangement, machine: Machine, host: auto.Stage, members: frozenset[auto.Node]
) -> Iterator[Group]:
    """Of the two innermost long loops. The others are whole if they are short."""
    whole = [len(span) for span in host.spans]
    long = [it for it in host.free if whole[it] > 4 and host.dimensions[it] is not None]
    options = [
        {whole[loop], *(min(it, whole[loop]) for it in sizes)}
        for loop, sizes in zip(long, (_WIDTHS, _SIDES), strict=False)
    ]
    for sizes in product(*map(sorted, options)):
        chosen = dict.fromkeys(long, 1) | dict(zip(long, sizes, strict=False))
        tile = tuple(chosen.get(loop, extent) for loop, extent in enumerate(whole))
        yield Group(host, members, tile, _tiled_cost(state, machine, host, members, tile))
    yield Group(
        host, members, tuple(whole), _tiled_cost(state, machine, host, members, tuple(whole))
    )


def _tiled_cost(
    state: auto.Arrangement,
    machine: Machine,
    host: auto.Stage,
    members: frozenset[auto.Node],
    tile: tuple[int, ...],
) -> float:
    extents = {host: tile}
    for node in sorted(members, key=state.graph.funcs.index):
        region = state.tiles.needed(host, tile, node)
        extents |= {stage: auto.loop_extents(stage, region) for stage in node.stages}
    arithmetic, points = 0.0, dict[auto.Node, int]()
    for stage, loops in extents.items():
        work, count = state.nests[stage].work, math.prod(loops)
        arithmetic += count * (work.operations().count + sum(map(len, work.reads.values())) + 1)
        arithmetic += count / max((loops[it] for it in stage.free[:1]), default=1) * _ROW_START
        for node, box in zip(work.envelopes, auto.touched(work, loops), strict=True):
            points[node] = max(points.get(node, 0), math.prod(box))
    inner = sum(points[node] * node.element_bytes for node in points if node in members)
    loads = sum(
        count
        * _price(
            inner if node in members else math.prod(node.extents) * node.element_bytes, machine
        )
        for node, count in points.items()
    )
    tiles = math.prod(-(-len(span) // size) for span, size in zip(host.spans, tile, strict=True))
    total = tiles * (arithmetic + loads)
    busy = min(machine.cores, max(tiles / _TASKS_PER_CORE, 1))
    return total / busy + _LEAST_PARALLEL * (tiles > 1)


def _price(size: float, machine: Machine) -> float:
    return min(1 + machine.balance * size / machine.cache_bytes, machine.balance)
