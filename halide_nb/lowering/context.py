"""What all of the passes over one pipeline share."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from halide_nb.algebra.simplify import Substitution
from halide_nb.ir.expr import Array, Expr, Field, Param, shape
from halide_nb.ir.kinds import LoopKind
from halide_nb.lowering.inlining import Inliner
from halide_nb.lowering.options import Options
from halide_nb.lowering.stages import Stage, Stages
from halide_nb.lowering.symbols import Symbols
from halide_nb.lowering.tracing import Tracer
from halide_nb.program.algorithm import Image
from halide_nb.program.plan import FuncPlan, Plan, StagePlan
from halide_nb.target import Target, TargetArch, TargetFeature


class Context:
    def __init__(
        self, plan: Plan, signature: Sequence[Image | Param], target: Target, options: Options
    ) -> None:
        self.plan, self.target, self.options = plan, target, options
        self.has_threads = target.arch is not TargetArch.WebAssembly
        self.order = {func.function.array: index for index, func in enumerate(plan.stored)}
        self.symbols = Symbols(plan, signature)
        self.inliner = Inliner(plan, self.symbols, target.has_feature(TargetFeature.StrictFloat))
        self.expr = self.inliner.argument_expr
        self._assume_constraints()
        self.tracer = Tracer(plan, self.symbols, target)
        self._stages = Stages(self.symbols, self.inliner, self.tracer)

    def stage(self, func: FuncPlan, plan: StagePlan) -> Stage:
        return self._stages.of(func.function, plan.definition)

    @cached_property
    def seen_by_externs(self) -> set[Array]:
        functions = [func.function for func in self.plan.stored]
        return {
            item
            for function in functions
            if function.extern
            for item in (function.array, *function.extern.arguments)
            if isinstance(item, Array)
        }

    @cached_property
    def has_vectors(self) -> bool:
        return any(
            loop.kind is LoopKind.Vectorized
            for func in self.plan.stored
            for stage in func.stages
            for variant in stage.variants()
            for loop in variant.loops
        )

    def _assume_constraints(self) -> None:
        """From here on, a constrained number is its constraint. The entry point checks that."""
        symbols = self.symbols
        constraints = {key: self.expr(value) for key, value in self.plan.constraints.items()}
        for argument in symbols.arguments:
            for dimension, field in argument.fields:
                key = shape(argument.array, field, dimension)
                if key in constraints:
                    argument.assumed[dimension, field] = constraints[key]
                elif field is not Field.STRIDE:
                    # The components of a Tuple all cover the first one's region.
                    argument.assumed[dimension, field] = symbols.values[key]
        # One constraint may mention another constrained number, as a stride does an extent.
        direct: dict[Expr, Expr] = {
            var: argument.assumed[key]
            for argument in symbols.arguments
            for key, var in argument.fields.items()
        }
        for argument in reversed(symbols.arguments):
            for (dimension, field), value in argument.assumed.items():
                own = argument.fields[dimension, field]
                others = {
                    var: direct[var] for var in value.free if var in direct and var is not own
                }
                value = argument.assumed[dimension, field] = Substitution(others)(value)
                symbols.values[shape(argument.array, field, dimension)] = value
