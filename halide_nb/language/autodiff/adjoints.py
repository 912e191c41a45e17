"""Walk a pipeline's steps backwards, making the Func of each one's adjoint."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any

from halide_nb.algebra.intervals import Box, union
from halide_nb.errors import HalideError, user_facing
from halide_nb.ir import expr as ir
from halide_nb.ir.types import F32, Type
from halide_nb.language import nodes
from halide_nb.language.autodiff import indices
from halide_nb.language.autodiff.indices import Scope, span_of, substitute
from halide_nb.language.autodiff.partials import leaf_adjoints
from halide_nb.language.autodiff.steps import Step, steps_of, stored_record
from halide_nb.language.autodiff.transpose import Adjoint, calls_of
from halide_nb.language.buffer import Buffer
from halide_nb.language.caller import expect, user_facing_methods
from halide_nb.language.definitions import define
from halide_nb.language.expr import RangeLike, nodes_of, region_of
from halide_nb.language.func import Func, func_for
from halide_nb.language.nodes import Node
from halide_nb.language.random_numbers import with_draws_settled
from halide_nb.language.records import DomainRecord, FuncRecord, Identity, ImageRecord, owner_of
from halide_nb.language.snapshot import identity_of
from halide_nb.language.variables import implicit_vars, new_domain
from halide_nb.program.algorithm import Definition
from halide_nb.program.calls import redirect_definition
from halide_nb.target import get_jit_target_from_environment

Key = tuple[Identity, int]
"""A Func and the index of one of its definitions, or an input or a Param and 0."""


@user_facing_methods
class Derivative:
    """The gradients that `propagate_adjoints` found.

    `d[f]` is a Func with the gradient with respect to a Func, an ImageParam, a Buffer or a Param.
    For a Func with updates that is its pure definition, and `d[f, n]` is its value after update n.
    The Func is undefined if the output does not depend on the thing.
    """

    def __init__(self, adjoints: dict[Key, FuncRecord]) -> None:
        self._adjoints = adjoints

    def __getitem__(self, key: Any) -> Func:
        thing, update = key if isinstance(key, tuple) else (key, -1)
        record = self._adjoints.get((identity_of(thing), update + 1))
        return Func() if record is None else func_for(record)


def _domain_like(definition: Definition, reverse: bool = False) -> tuple[DomainRecord | None, Any]:
    """A new RDom over a definition's domain, and what to put for each of the old variables."""
    if not definition.domain:
        return None, {}
    domain = new_domain("", [(dim.min, dim.extent) for dim in definition.domain])
    values: dict[Node, Node] = {}
    for old, new in zip(definition.domain, domain.dims, strict=True):
        last = nodes.subtract(nodes.add(old.min, old.extent), ir.ONE)
        values[old.var] = nodes.subtract(nodes.add(old.min, last), new.var) if reverse else new.var
    (domain.predicate,) = substitute([definition.predicate], values)
    return domain, values


def _update(
    record: FuncRecord, like: Definition, values: Iterable[Node], reverse: bool = False
) -> None:
    """Update a Func at the points that another definition writes."""
    domain, renamed = _domain_like(like, reverse)
    define(record, substitute(like.args, renamed), substitute(values, renamed), domain)


class _Backward:
    def __init__(self, steps: Sequence[Step], type_: Type) -> None:
        self._functions = {step.function.array: step.function for step in steps}
        self._type = type_
        self.pending: dict[Identity, Adjoint] = {}
        self.boxes: dict[ir.Array, Box] = {}  # outside these, adjoints are zero

    def adjoint_of(self, identity: Identity) -> Adjoint:
        if identity not in self.pending:
            variables: tuple[ir.Var, ...] = ()
            size = 1
            if isinstance(identity, ir.Array) and (function := self._functions.get(identity)):
                variables, size = function.vars, len(function.types)
            elif isinstance(image := owner_of(identity), ImageRecord):
                variables = implicit_vars(image.dimensions)
            self.pending[identity] = Adjoint(identity.name, variables, size, self._type)
        return self.pending[identity]

    def _widen(self, array: ir.Array, box: Box) -> None:
        self.boxes[array] = union(self.boxes.get(array, box), box)

    def _send(self, leaves: dict[Node, Node], scope: Scope, predicate: Node) -> None:
        for leaf, value in leaves.items():
            if isinstance(leaf, ir.Call):
                self.adjoint_of(leaf.array).add(leaf.args, leaf.component, value, scope, predicate)
                if leaf.array in self._functions:
                    self._widen(leaf.array, indices.box_of(leaf, scope))
            elif isinstance(leaf, ir.Param):
                self.adjoint_of(leaf).add((), 0, value, scope, predicate)

    def run(self, step: Step, adjoint: FuncRecord) -> None:
        """Pass the adjoint of a step's result on to all that the step reads."""
        definition, box = step.definition, self.boxes[step.function.array]
        spans = dict(zip(step.function.vars, box, strict=True))
        scope = {var: spans[var] for var in step.pure_vars}
        scope |= {dim.var: span_of(dim.min, dim.extent) for dim in definition.domain}
        seeds, values = calls_of(adjoint, definition.args), definition.values
        if step.before is not None:
            survivors = adjoint
            if (addends := step.addends()) is not None:
                values = tuple(addends)
            else:
                if definition.domain and step.own_reads:
                    adjoint, values = self._scan(step, adjoint, scope)
                    seeds = calls_of(adjoint, definition.args)
                else:
                    seeds = self._last_writes_only(step, seeds)
                    values = redirect_definition(
                        definition, {step.function.array: step.before}
                    ).values
                survivors = self._copy(adjoint, step, "kept")
                _update(survivors, definition, [ir.const(self._type, 0)] * len(values))
            self.adjoint_of(step.before).add_everywhere(calls_of(survivors, step.function.vars))
            self._widen(step.before, self.boxes[step.function.array])
        leaves = leaf_adjoints(values, seeds)
        own = step.function.array
        leaves = {
            k: v for k, v in leaves.items() if not (isinstance(k, ir.Call) and k.array is own)
        }
        self._send(leaves, scope, definition.predicate)

    def _copy(self, source: FuncRecord, step: Step, role: str) -> FuncRecord:
        record = stored_record(f"{source.array}_{role}")
        define(record, step.function.vars, tuple(calls_of(source, step.function.vars)))
        return record

    def _last_writes_only(self, step: Step, seeds: list[Node]) -> list[Node]:
        """Where an update may write a point twice, only its last write counts."""
        if step.strides() is not None:
            return seeds
        iteration: Node = ir.ZERO
        for dim in reversed(step.definition.domain):
            iteration = nodes.add(
                nodes.multiply(iteration, dim.extent), nodes.subtract(dim.var, dim.min)
            )
        writer = stored_record(f"{step.function.array}_writer")
        define(writer, step.function.vars, (nodes.integer(-1),))
        _update(writer, step.definition, [iteration])
        is_last = nodes.equal(calls_of(writer, step.definition.args)[0], iteration)
        return [nodes.select(is_last, seed, ir.ZERO) for seed in seeds]

    def _scan(
        self, step: Step, adjoint: FuncRecord, scope: Scope
    ) -> tuple[FuncRecord, tuple[Node, ...]]:
        """Run a scan backwards, for the adjoint of each of its writes.

        It also gives the scan's values in terms of what its Func holds before it and after it.
        """
        definition, own = step.definition, step.function.array
        assert step.before is not None
        reads: dict[Node, Node] = {}
        lags: dict[ir.Call, dict[ir.Var, int]] = {}
        for read in step.own_reads:
            lag = step.lag(read) or {}
            reads[read] = ir.call(step.before, read.component, read.type, read.args)
            if [lag[dim.var] for dim in reversed(definition.domain)] < [0] * len(lag):
                lags[read] = lag
                was_written, _ = _iteration_at(definition, scope, lag, 1)
                reads[read] = nodes.select(was_written, read, reads[read])
        values = substitute(definition.values, reads)

        scanned = self._copy(adjoint, step, "scan")
        totals = calls_of(scanned, definition.args)
        leaves = leaf_adjoints(values, totals)
        for read, lag in lags.items():
            if read in leaves:
                is_read, reader = _iteration_at(definition, scope, lag, -1)
                (share,) = substitute([leaves[read]], reader)
                share = nodes.select(is_read, share, ir.ZERO)
                totals[read.component] = nodes.add(totals[read.component], share)
        _update(scanned, definition, totals, reverse=True)
        self._widen(own, reduce(union, (indices.box_of(read, scope) for read in step.own_reads)))
        return scanned, values


def _iteration_at(
    definition: Definition, scope: Scope, lag: dict[ir.Var, int], direction: int
) -> tuple[Node, dict[Node, Node]]:
    """Whether the iteration that is `direction * lag` from this one runs, and its variables."""
    moved = {var: nodes.add(var, nodes.integer(direction * by)) for var, by in lag.items() if by}
    safe: dict[Node, Node] = {var: indices.clamped(at, scope[var]) for var, at in moved.items()}
    inside = [indices.within(at, scope[var]) for var, at in moved.items()]
    return reduce(nodes.bit_and, [*inside, *substitute([definition.predicate], safe)]), safe


@user_facing
def propagate_adjoints(
    output: Func,
    adjoint: Func | Buffer | None = None,
    output_bounds: Sequence[RangeLike] | None = None,
) -> Derivative:
    """Differentiate an output with respect to every Func, input and Param that it uses.

    With no `adjoint`, the output has no dimensions. Otherwise the result is the gradient of the sum
    of `output * adjoint` over the Buffer `adjoint`, or over `output_bounds` if that is a Func. The
    Funcs that it makes start out scheduled with `compute_root`.

    >>> loss = hl.lambda_func(gain * gain)
    >>> hl.propagate_adjoints(loss)[gain].realize()[()]  # where the gain is 1.5
    3.0
    """
    function = expect(output, Func, "The output")._record.defined("differentiated")
    if isinstance(adjoint, Buffer):
        sides = map(adjoint.dim, range(adjoint.dimensions()))
        adjoint, output_bounds = Func(adjoint), [(side.min(), side.extent()) for side in sides]
    if adjoint is None:
        type_ = function.types[0] if function.types[0].is_float else F32
        seeds: Sequence[Node] = [ir.const(type_, 1)] * len(function.types)
        output_bounds = [(0, 1)] * len(function.vars)
    else:
        seeds = nodes_of(expect(adjoint, Func, "The adjoint")[output.args()])
        type_ = seeds[0].type if seeds[0].type.is_float else F32
    region = region_of(output_bounds, "The output's bounds")
    if len(region) != len(function.vars) or len(seeds) != len(function.types):
        raise HalideError(f"The adjoint and its bounds must have the shape of {function.array}.")

    records = output._snapshot(get_jit_target_from_environment()).of_kind(FuncRecord)
    noisy = with_draws_settled(records)  # so that an adjoint sees the same numbers
    functions = [noisy.get(record) or record.defined() for record in records]
    keyed = [
        (None if index is None else (each.array, index), step)
        for each in functions
        for index, step in steps_of(each)
    ]
    backward = _Backward([step for _, step in keyed], type_)
    box = backward.boxes[function.array] = tuple(span_of(*pair) for pair in region)
    scope = dict(zip(function.vars, box, strict=True))
    for index, seed in enumerate(seeds):
        value = nodes.cast(type_, seed)
        backward.adjoint_of(function.array).add(function.vars, index, value, scope, ir.TRUE)

    found: dict[Key, FuncRecord] = {}
    for key, step in reversed(keyed):
        if (pending := backward.pending.pop(step.function.array, None)) is not None:
            record = pending.build()
            backward.run(step, record)
            if key is not None:
                found[key] = record
    found |= {(leaf, 0): pending.build() for leaf, pending in backward.pending.items()}
    return Derivative(found)
