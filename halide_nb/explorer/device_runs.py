"""Runs a GPU schedule as a program that keeps its buffers on the device would."""

from functools import cached_property

from halide_nb.bench.arguments import Arguments
from halide_nb.bench.timing import DeviceTime
from halide_nb.language.buffer import Buffer
from halide_nb.program.algorithm import Data
from halide_nb.runtime import devices
from halide_nb.runtime.compiler import CompiledPipeline
from halide_nb.runtime.devices import Tally

_MEASURED_RUNS, _LONGEST_MEASURING = 3, 0.4  # seconds


class DeviceRun:
    """Calling it runs the pipeline, and waits for the device."""

    def __init__(self, compiled: CompiledPipeline, arguments: Arguments) -> None:
        self._function, self._target = compiled.function, compiled.target
        self._arguments, self._on_host = arguments, arguments.values(compiled.plan)

    @cached_property
    def _resident(self) -> list[Buffer | float]:
        return [
            self._arguments.on_device(it, self._target) if isinstance(it, Data) else it
            for it in self._on_host
        ]

    def __call__(self) -> None:
        self._function(*self._resident)
        devices.sync(self._target)

    def warm_up(self) -> None:
        """Run from the host's arrays and back to them. The driver compiles the kernels."""
        buffers = [value for value in self._resident if isinstance(value, Buffer)]
        for buffer in buffers:
            buffer.set_host_dirty()
            buffer.copy_to_device(self._target)
        self()
        for buffer in buffers:
            buffer.copy_to_host()

    def measure(self) -> DeviceTime:
        """The quickest of a few runs, for each part."""
        runs = [self._measure_once()]
        while (
            len(runs) < _MEASURED_RUNS and runs[0].kernels.seconds * len(runs) < _LONGEST_MEASURING
        ):
            runs.append(self._measure_once())
        parts = zip(*((it.kernels, it.copies, it.arguments) for it in runs), strict=True)
        return DeviceTime(*(min(part, key=lambda it: it.seconds) for part in parts))

    def _measure_once(self) -> DeviceTime:
        with devices.measure(self._target) as resident:
            self()
        with devices.measure(self._target) as from_host:
            self._function(*self._on_host)
        inside, whole = _copies(resident), _copies(from_host)
        # The copies of one call share its time by their sizes, since a difference would be noise.
        size = whole.bytes - inside.bytes
        seconds = whole.seconds * size / (whole.bytes or 1)
        return DeviceTime(
            resident.kernels, inside, Tally(whole.count - inside.count, size, seconds)
        )


def _copies(activity: devices.Activity) -> Tally:
    there, back = activity.to_device, activity.to_host
    return Tally(there.count + back.count, there.bytes + back.bytes, there.seconds + back.seconds)
