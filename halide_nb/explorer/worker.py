"""The worker process: everything that could hang or crash happens here, not in the kernel."""

import functools
import os
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from multiprocessing.connection import Connection

import numpy as np

from halide_nb.errors import HalideError, InternalError
from halide_nb.explorer import channel
from halide_nb.explorer.cell import FILE, Cell
from halide_nb.explorer.problem import Outputs, Problem
from halide_nb.explorer.timing import Timing, benchmark, time_once
from halide_nb.explorer.version import Compilation, LinkedText, ListingName
from halide_nb.ir.expr import Array, Const, Field, shape
from halide_nb.ir.origin import Listing
from halide_nb.program import transport
from halide_nb.program.algorithm import Data
from halide_nb.program.plan import Plan
from halide_nb.program.reference import dtype_of, evaluate
from halide_nb.runtime.compiler import CompiledPipeline, compile_pipeline

_CACHE_LINE = 64
_NO_UNIT = -1


class Worker:
    """The kernel calls `load` for a problem, then `compile`, `run` and `time` for each edit."""

    _problem: Problem
    _buffers: dict[tuple[Array, int, tuple[int, ...]], Data]
    _compiled: CompiledPipeline
    _call: Callable[[], None]
    _first_time: float

    def load(self, problem: Problem) -> None:
        self._problem, self._buffers = problem, {}

    def compile(self, cell: Cell) -> Compilation:
        start = time.perf_counter()
        problem, algorithm = self._problem, self._problem.algorithm
        arguments = [*(image.array for image in problem.image_params), *algorithm.params]
        with warnings.catch_warnings(record=True, action="always") as caught:
            schedule = cell.schedule(algorithm, problem.target)
            self._compiled = compile_pipeline(algorithm, schedule, problem.target, arguments)
        listings: dict[ListingName, Listing] = {
            "conceptual_stmt": _with_all_ids(self._compiled.conceptual_stmt),
            "stmt": self._compiled.stmt,
            "assembly": self._compiled.assembly,
        }
        without_data = tuple(replace(image, data=None) for image in algorithm.images)
        return Compilation(
            listings={name: _linked_text(listing) for name, listing in listings.items()},
            directives={
                line.statement: source.line - cell.first_line
                for line in listings["conceptual_stmt"].lines
                if line.statement and line.origin
                if (source := line.origin.source) and source.file == FILE
            },
            program=transport.dumps((replace(algorithm, images=without_data), schedule)),
            warnings=tuple(map(_describe, caught)),
            seconds=time.perf_counter() - start,
        )

    def run(self) -> Outputs:
        problem, algorithm = self._problem, self._problem.algorithm
        given = zip(problem.image_params, problem.images, strict=True)
        images = [self._input(image.array, data) for image, data in given]
        embedded = [
            self._input(image.array, image.data) for image in algorithm.images if image.data
        ]
        outputs = self._blank_outputs()
        arguments = (*images, *problem.params, *embedded, *outputs)
        self._call = functools.partial(self._compiled.function, *arguments)
        self._first_time = time_once(self._call)
        return outputs

    def time(self) -> Timing:
        return benchmark(self._call, self._first_time)

    def evaluate(self, problem: Problem) -> Outputs:
        os.nice(10)
        algorithm = problem.algorithm
        results = evaluate(
            algorithm,
            dict(zip((i.array for i in problem.image_params), problem.images, strict=True)),
            dict(zip(algorithm.params, problem.params, strict=True)),
            dict(zip(algorithm.outputs, problem.regions, strict=True)),
        )
        return tuple(data for array in algorithm.outputs for data in results[array])

    def _input(self, array: Array, data: Data) -> Data:
        """A private copy, so that timings are those of ordinary memory."""
        order = _storage_order(self._compiled.plan, array, np.argsort(np.abs(data.array.strides)))
        if (array, 0, order) not in self._buffers:
            copy = _allocate(data.array.shape, data.array.dtype, order)
            copy[...] = data.array
            self._buffers[array, 0, order] = Data(copy, data.mins)
        return self._buffers[array, 0, order]

    def _blank_outputs(self) -> Outputs:
        algorithm = self._problem.algorithm
        types = {function.array: function.types for function in algorithm.functions}
        outputs = []
        for array, region in zip(algorithm.outputs, self._problem.regions, strict=True):
            order = _storage_order(self._compiled.plan, array, range(len(region)))
            for component, type_ in enumerate(types[array]):
                key = (array, component, order)
                if key not in self._buffers:
                    values = _allocate([extent for _, extent in region], dtype_of(type_), order)
                    self._buffers[key] = Data(values, tuple(least for least, _ in region))
                # What the last version wrote must not pass for this one's work.
                self._buffers[key].array.fill(0)
                outputs.append(self._buffers[key])
        return tuple(outputs)


def _storage_order(plan: Plan, array: Array, default: Iterable[int]) -> tuple[int, ...]:
    """Dimensions, innermost first: those whose stride the schedule fixes, then the others."""

    def fixed_stride(dimension: int) -> float:
        stride = plan.constraints.get(shape(array, Field.STRIDE, dimension))
        return stride.value if isinstance(stride, Const) else np.inf

    return tuple(sorted(map(int, default), key=fixed_stride))


def _allocate(extents: Sequence[int], dtype: np.dtype, order: Sequence[int]) -> np.ndarray:
    memory = np.empty(int(np.prod(extents)) * dtype.itemsize + _CACHE_LINE, np.uint8)
    offset = -memory.ctypes.data % _CACHE_LINE
    stored = np.ndarray([extents[d] for d in order], dtype, memory, offset, order="F")
    return stored.transpose(np.argsort(order))


def _with_all_ids(listing: Listing) -> Listing:
    """A loop that lowering removes, such as a vectorized one, still links to its directive."""
    return Listing(
        tuple(
            line._replace(statement=(_NO_UNIT, index))
            if line.origin and not line.statement
            else line
            for index, line in enumerate(listing.lines)
        )
    )


def _linked_text(listing: Listing) -> LinkedText:
    lines = listing.lines
    return LinkedText([line.text for line in lines], [line.statement for line in lines])


def _describe(warning: warnings.WarningMessage) -> str:
    place = f"line {warning.lineno}: " if warning.filename == FILE else ""
    return f"{place}{warning.message}"


def _leave_with_kernel() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def _serve(connection: Connection) -> None:
    worker = Worker()
    reply: tuple[object, Exception | None]
    while True:
        method, arguments = channel.receive(connection)
        try:
            reply = getattr(worker, method)(*arguments), None
        except (HalideError, MemoryError) as error:
            reply = None, error
        except Exception:
            reply = None, InternalError(f"The worker failed.\n{traceback.format_exc()}")
        channel.send(connection, reply)


if __name__ == "__main__":
    threading.Thread(target=_leave_with_kernel, daemon=True).start()
    _serve(Connection(int(sys.argv[1])))
