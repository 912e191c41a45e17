"""The only place where official Halide is imported: a process of its own, for one opinion."""

import importlib
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from halide_nb.bench.case import Outputs
from halide_nb.bench.serving import serve
from halide_nb.bench.timing import Comparison, race
from halide_nb.errors import HalideError
from halide_nb.explorer.cell import Cell
from halide_nb.explorer.second_opinion import GENERATOR
from halide_nb.explorer.worker import Worker
from halide_nb.program.algorithm import Data
from halide_nb.target import TargetFeature


class OfficialWorker(Worker):
    """After `load`, call `generate`, then `run_official`, then `race_official`."""

    _halide: Any
    _generator: type
    _call: Callable[[], None]

    def generate(self, source: str) -> tuple[str, str]:
        """The Stmt and the assembly of an exported Generator, as its command line writes them."""
        target = self._problem.target.without_feature(TargetFeature.JIT)
        with _as_our_error(), tempfile.TemporaryDirectory() as folder:
            halide = self._halide = importlib.import_module("halide")
            variables: dict[str, Any] = {"__name__": GENERATOR}
            exec(source.replace("import halide_nb as hl", "import halide as hl", 1), variables)
            (self._generator,) = (it for it in variables.values() if isinstance(it, type))
            outputs = ["-o", folder, "-e", "stmt,assembly"]
            sys.argv = [GENERATOR, "-g", GENERATOR, *outputs, f"target={target}-no_runtime"]
            halide.main()
            stmt, assembly = (Path(folder, f"{GENERATOR}.{it}").read_text() for it in ("stmt", "s"))
        return stmt, assembly

    def run_official(self, cell: Cell) -> Outputs:
        """It gets the very buffers that our code is timed on."""
        halide, problem, runnable = self._halide, self._problem, self._runnable(cell)
        inputs = runnable.values[: len(problem.images)]
        types = (param.type for param in problem.algorithm.params)
        scalars = [
            bool(it) if t.is_bool else it for t, it in zip(types, problem.params, strict=True)
        ]
        for output in runnable.outputs:
            output.array.fill(0)
        with _as_our_error():
            with halide.GeneratorContext(halide.Target(str(problem.target))):
                function = self._generator().compile_to_callable()
            outputs = list(map(self._buffer, runnable.outputs))
            arguments = (*map(self._buffer, inputs), *scalars, *outputs)
            on_device = outputs if runnable.on_device else []

            def call() -> None:
                function(*arguments)
                for buffer in on_device:
                    buffer.device_sync()

            self._call = call
            call()
            for buffer in outputs:
                buffer.copy_to_host()
        return runnable.outputs

    def race_official(self, cell: Cell) -> Comparison:
        self.run(cell)
        with _as_our_error():
            return race(self._runnable(cell), self._call)

    def _buffer(self, data: Any) -> Any:
        assert isinstance(data, Data)
        array = data.array.T
        # Halide 21 takes a uint64 array only under its other name.
        buffer = self._halide.Buffer(
            array.view(np.ulonglong) if array.dtype == np.uint64 else array
        )
        buffer.set_min(list(data.mins))
        buffer.set_host_dirty()
        return buffer


@contextmanager
def _as_our_error() -> Iterator[None]:
    """The kernel could not unpickle one of Halide's errors without importing Halide."""
    try:
        yield
    except (Exception, SystemExit) as error:
        raise HalideError(str(error).strip().removeprefix("Error: ") or repr(error)) from None


if __name__ == "__main__":
    serve(OfficialWorker())
