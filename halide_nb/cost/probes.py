"""Three small pipelines, each of which runs into one limit of the machine."""

from __future__ import annotations

import timeit
from collections.abc import Callable

import numpy as np

from halide_nb.ir.expr import ZERO, Array, Expr, Param, ReductionVar, apply, call, const, named_var
from halide_nb.ir.kinds import LoopKind
from halide_nb.ir.ops import Op
from halide_nb.ir.types import F32, I32, U32
from halide_nb.program import schedule as directives
from halide_nb.program.algorithm import Algorithm, Definition, Function, Image, ReductionDim
from halide_nb.runtime.compiler import compile_pipeline
from halide_nb.target import Target

_ACCUMULATORS = 12  # enough vectors to hide the latency of a multiply-add, few enough not to spill
_CYCLES_TO_MULTIPLY_AND_ADD = 4  # of integers, each waiting for the other
_STEPS = 100_000
_LEAST_BYTES_READ = 32 << 20
_REPEATS = 5
_PAGE = 4096


def _op(op: Op, a: Expr, b: Expr) -> Expr:
    return apply(op, a.type, (a, b))


class Probes:
    """Each is `f[x, task] = step(f[x, task], rows[x, row, task])`, over rows and passes."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self.vector_bytes = target.vector_bytes(is_float=True, bits=F32.bits)
        self._lanes = self.vector_bytes // F32.bytes
        self._width = self._lanes * _ACCUMULATORS
        self._read = self._compile(np.float32, self._width, lambda f, x: _op(Op.ADD, f, x))
        self._memory = np.ones(0, np.float32)

    def hertz(self) -> float:
        """Cycles a second."""
        run = self._compile(np.uint32, 1, lambda f, x: _op(Op.ADD, _op(Op.MUL, f, f), x))
        return _CYCLES_TO_MULTIPLY_AND_ADD * _STEPS / run(np.ones((1, _STEPS, 1), np.uint32), 1)

    def flops(self) -> float:
        """Float32 operations a second on one core."""
        half = const(F32, 0.5)
        run = self._compile(
            np.float32, self._width, lambda f, _: _op(Op.ADD, _op(Op.MUL, f, half), half)
        )
        unread = np.broadcast_to(np.ones(self._width, np.float32), (1, _STEPS, self._width))
        return 2 * self._width * _STEPS / run(unread, 1)

    def bandwidth(self, size: int, tasks: int) -> float:
        """Bytes a second, when some tasks each read their part of `size` bytes again and again."""
        if self._memory.nbytes < size + _PAGE:
            self._memory = np.ones((size + _PAGE) // F32.bytes + 1, np.float32)
        aligned = self._memory[-self._memory.ctypes.data % _PAGE // F32.bytes :]
        count = size // (tasks * self._width * F32.bytes)
        rows = aligned[: tasks * count * self._width].reshape(tasks, count, self._width)
        passes = max(_LEAST_BYTES_READ // size, 1)
        return rows.nbytes * passes / self._read(rows, passes)

    def _compile(
        self, dtype: type[np.generic], width: int, step: Callable[[Expr, Expr], Expr]
    ) -> Callable[[np.ndarray, int], float]:
        """A function from the rows and the number of passes to the seconds that they take."""
        type_ = F32 if dtype is np.float32 else U32
        f, rows, x, task = Array("f"), Array("rows"), named_var("x"), named_var("task")
        row, pass_ = ReductionVar("r.x"), ReductionVar("r.y")
        count, passes = Param("count"), Param("passes")
        value = step(call(f, 0, type_, (x, task)), call(rows, 0, type_, (x, row, task)))
        domain = (ReductionDim(row, ZERO, count), ReductionDim(pass_, ZERO, passes))
        stages = (
            Definition((x, task), (const(type_, 1),)),
            Definition((x, task), (value,), domain),
        )
        function = Function(f, (x, task), (type_,), stages)
        algorithm = Algorithm((function,), (f,), (Image(rows, type_, 3),), (count, passes))
        lanes = const(I32, min(width, self._lanes))
        schedule = (
            directives.Bound(x, ZERO, const(I32, width), func=f),
            directives.Reorder((x, row, pass_, task), func=f, stage=1),
            directives.SetLoopKind(x, LoopKind.Vectorized, lanes, func=f, stage=1),
            directives.SetLoopKind(x, LoopKind.Unrolled, func=f, stage=1),
            directives.SetLoopKind(task, LoopKind.Parallel, func=f, stage=1),
        )
        native = compile_pipeline(
            algorithm, directives.Schedule(schedule), self._target, (rows, count, passes)
        ).function

        def seconds(data: np.ndarray, repeats: int) -> float:
            out = np.empty((len(data), width), dtype)
            arguments = (data, data.shape[1], repeats, out)
            return min(timeit.repeat(lambda: native(*arguments), repeat=_REPEATS, number=1))

        return seconds
