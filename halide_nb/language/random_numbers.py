"""Random numbers: a hash of a seed, the call, the definition and the point.

The hash is Halide's. Halide numbers calls and definitions by counting all that the process has
made. Here a call is numbered within its definition and a definition after its Func's name, so a
pipeline gives the same numbers whatever ran before it.
"""

from __future__ import annotations

import dataclasses
import zlib
from collections.abc import Iterable

from halide_nb.errors import HalideError, user_facing
from halide_nb.ir import expr as ir
from halide_nb.ir.traversal import keep, rewrite
from halide_nb.ir.types import I32, U32
from halide_nb.language import nodes
from halide_nb.language.expr import Expr, ExprLike, optional_node, wrap
from halide_nb.language.late_values import Draw, map_exprs
from halide_nb.language.nodes import Node
from halide_nb.language.operators import clamp, reinterpret, u32
from halide_nb.language.records import FuncRecord, variables_in
from halide_nb.language.types import Float, Int
from halide_nb.program.algorithm import Definition, Function
from halide_nb.program.naming import plain_name

_FLOAT_ONE_BITS = 0x3F800000


@user_facing
def random_uint(seed: ExprLike | None = None) -> Expr:
    """A uniformly random uint32 for each point of the definition that it is in.

    Each call gives other numbers, and so does each Func that uses it. They never depend on the
    schedule, and are the same on every run unless the seed, an int32 or uint32 Expr, changes.
    """
    node = optional_node(seed)
    if node is not None and node.type not in (I32, U32):
        raise HalideError(f"A seed must be an int32 or a uint32, not a {node.type}.")
    seeds = () if node is None else (node,)
    return wrap(ir.extern_call("random", U32, (*seeds, Draw()), is_pure=True))


@user_facing
def random_int(seed: ExprLike | None = None) -> Expr:
    """A uniformly random int32, which may be negative. See `random_uint`."""
    return reinterpret(Int(32), random_uint(seed))


@user_facing
def random_float(seed: ExprLike | None = None) -> Expr:
    """A uniformly random float32 that is at least 0 and less than 1. See `random_uint`."""
    one_to_two = reinterpret(Float(32), (random_uint(seed) >> 9) | _FLOAT_ONE_BITS)
    return clamp(one_to_two - 1.0, 0.0, 1.0)


def hash_of(inputs: list[Node]) -> Node:
    """Fold integers through a quadratic permutation of the uint32s."""
    state = None
    for value in (wrap(nodes.cast(U32, node)) for node in inputs):
        mixed = value if state is None else state + value
        state = (mixed * 1040796640 + 1121052041) * mixed + u32(576942909)
    assert state is not None
    return (state ^ (state >> 16))._node


def with_draws_settled(records: Iterable[FuncRecord]) -> dict[FuncRecord, Function]:
    """Those of a pipeline's Funcs that have late values, each random call replaced by its hash."""
    streams: set[int] = set()
    late = sorted((r for r in records if r.has_late_values), key=lambda record: record.created_at)
    return {record: _settle_draws(record.defined(), streams) for record in late}


def _settle_draws(function: Function, streams: set[int]) -> Function:
    definitions = []
    for stage, definition in enumerate(function.definitions):
        draws = [var for var in variables_in(definition.exprs()) if isinstance(var, Draw)]
        if draws:
            stream = _stream_of(function, stage)
            while stream in streams:
                stream += 1
            streams.add(stream)
            definition = _settled(function, definition, draws, stream)
        definitions.append(definition)
    return dataclasses.replace(function, definitions=tuple(definitions))


def _stream_of(function: Function, stage: int) -> int:
    name, source = function.array.name, function.definitions[stage].source
    line = source.line if source and name != plain_name(name) else 0
    return zlib.crc32(f"{plain_name(name)} {stage} {line}".encode())


def _settled(
    function: Function, definition: Definition, draws: list[Draw], stream: int
) -> Definition:
    pure = [var for var, arg in zip(function.vars, definition.args, strict=True) if var is arg]
    point = [*reversed(pure), *(dim.var for dim in reversed(definition.domain))]
    memo: dict[Node, Node] = {draw: ir.const(U32, number) for number, draw in enumerate(draws)}

    def settle(node: Node, args: tuple[Node, ...]) -> Node:
        if isinstance(node, ir.ExternCall) and node.args and isinstance(node.args[-1], Draw):
            return hash_of([*args, ir.const(U32, stream), *point])
        return keep(node, args)

    settled: Definition = map_exprs(definition, lambda node: rewrite(node, settle, memo))
    return settled
