"""Run `async_` producers on threads of their own.

A producer runs beside the other productions at its site that do not depend on it. If its storage
has room for more than one iteration, it also runs ahead of the loop that consumes it:

    for y:                      fork:
        produce f                   for y: acquire(room); produce f; release(ready)
        consume f        =>     and:
                                    for y: acquire(ready); consume f; release(room)
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from halide_nb.algebra import simplify as s
from halide_nb.ir.expr import ONE, Array, Buffer, Expr, const, extern_call
from halide_nb.ir.kinds import MemoryType
from halide_nb.ir.origin import Origin
from halide_nb.ir.stmt import Allocate, ErrorCode, Evaluate, Fork, Free, Stmt, check
from halide_nb.ir.types import I32, U8
from halide_nb.lowering.pieces import Piece

UNLIMITED = const(I32, 1 << 30)
_SEMAPHORE_BYTES = const(I32, 64)


@dataclass(eq=False)
class Production:
    """Of one Func, or of several that share loops."""

    arrays: list[Array]
    piece: Piece
    is_async: bool
    room: Expr | None = None  # for how many iterations, if it can run ahead of its loop
    # Trace events, which define variables for what follows and so stay outside any fork.
    opening: list[Stmt] = field(default_factory=list)
    closing: list[Stmt] = field(default_factory=list)

    def reads(self, other: Production) -> bool:
        return any(array in self.piece.touched for array in other.arrays)


def concurrent_groups(productions: Sequence[Production]) -> list[list[Production]]:
    """Runs of productions in which the async ones depend on no other, nor any other on them."""
    groups: list[list[Production]] = []
    for production in productions:
        last = groups[-1] if groups else []
        rivals = [other for other in last if other.is_async or production.is_async]
        if rivals and not any(map(production.reads, last if production.opening else rivals)):
            last.append(production)
        else:
            groups.append([production])
    return groups


def fork_group(group: Sequence[Production]) -> list[Stmt]:
    body = [stmt for member in group if not member.is_async for stmt in member.piece.body]
    for member in reversed([member for member in group if member.is_async]):
        own = member.piece.body
        body = [Fork(Origin(member.arrays[0]), tuple(own), tuple(body))] if body else own
    before = [stmt for member in group for stmt in member.opening]
    return before + body + [stmt for member in group for stmt in member.closing]


def run_ahead(
    producers: Sequence[Production],
    prelude: list[Stmt],
    consumer: list[Stmt],
    enclose: Callable[[list[Stmt]], list[Stmt]],
) -> list[Stmt]:
    """Split a loop, which `enclose` makes, into one for each producer and one for the rest."""
    channels: list[tuple[Production, Origin, Buffer, Buffer]] = []
    for producer in producers:
        origin, suffix = Origin(producer.arrays[0]), len(channels) or ""
        room, ready = Buffer(f"room{suffix}", U8), Buffer(f"ready{suffix}", U8)
        channels.append((producer, origin, room, ready))
        consumer = [*_acquire(origin, ready), *consumer, _release(origin, room, ONE)]
    body = enclose(prelude + consumer)
    for producer, origin, room, ready in channels:
        assert producer.room is not None
        step = [*_acquire(origin, room), *producer.piece.body, _release(origin, ready, ONE)]
        body = [
            *(
                Allocate(origin, it, (_SEMAPHORE_BYTES,), MemoryType.Auto, 0)
                for it in (room, ready)
            ),
            _release(origin, room, producer.room),
            Fork(origin, tuple(enclose(prelude + step)), tuple(body), (room, ready)),
            *(Free(origin, semaphore) for semaphore in (room, ready)),
        ]
    return body


def _acquire(origin: Origin, semaphore: Buffer) -> list[Stmt]:
    status = extern_call("halide_nb_semaphore_acquire", I32, (semaphore, ONE), False)
    return check(origin, s.eq(status, 0), ErrorCode.GENERIC)


def _release(origin: Origin, semaphore: Buffer, count: Expr) -> Stmt:
    return Evaluate(
        origin, extern_call("halide_nb_semaphore_release", I32, (semaphore, count), False)
    )
