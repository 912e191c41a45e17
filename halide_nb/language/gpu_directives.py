"""The directives that map a definition's loops onto a GPU. Func and Stage both have them."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Self

from halide_nb.language.caller import BadTypeError, expect, user_facing_methods
from halide_nb.language.expr import size
from halide_nb.language.variables import LoopName, loop_var
from halide_nb.program import schedule
from halide_nb.program.schedule import TailStrategy
from halide_nb.signatures import shown_as
from halide_nb.target import DeviceAPI

_Form = tuple[str, ...]
_ANY_GPU = DeviceAPI.Default_GPU
_OPTIONS = {"tail": TailStrategy.Auto, "device_api": _ANY_GPU}


def _forms(*roles: str) -> list[_Form]:
    """The names of the arguments for one, two and three axes."""
    return [
        tuple(role.format(axis) for role in roles for axis in "xyz"[:count]) for count in (1, 2, 3)
    ]


_BLOCK_FORMS, _THREAD_FORMS = _forms("block_{}"), _forms("thread_{}")
_BOTH_FORMS = _forms("block_{}", "thread_{}")
_TILE_FORMS = [*_forms("{}", "t{}", "{}_size"), *_forms("{}", "b{}", "t{}", "{}_size")]


def _bind(
    method: str, forms: list[_Form], options: _Form, args: Sequence[Any], named: dict[str, Any]
) -> dict[str, Any]:
    """The arguments by name, in the order of the form that they fit, and then the options."""
    for form in forms:
        names = (*form, *options)
        given = dict(zip(names, args, strict=False)) | named
        if (
            len(given) == len(args) + len(named)
            and set(form) <= given.keys() <= set(names)
            and not any(isinstance(given[name], TailStrategy | DeviceAPI) for name in form)
            and all(type(given.get(it, _OPTIONS[it])) is type(_OPTIONS[it]) for it in options)
        ):
            return {name: (_OPTIONS | given)[name] for name in names}
    listed = " or ".join(f"({', '.join(form)})" for form in forms)
    raise BadTypeError(f"{method} takes {listed}, and then perhaps {' and '.join(options)}.")


@user_facing_methods
class GpuDirectives:
    """Each takes a last argument `device_api`, which is the target's own unless it is given."""

    @abstractmethod
    def _add(self, directive: type[schedule.StageDirective], *fields: Any) -> Self: ...

    def _map(
        self, method: str, forms: list[_Form], args: Sequence[Any], named: dict[str, Any]
    ) -> Self:
        given = _bind(method, forms, ("device_api",), args, named)
        blocks, threads = (
            tuple(loop_var(value) for name, value in given.items() if name.startswith(role))
            for role in ("block", "thread")
        )
        return self._add(schedule.GpuLoops, blocks, threads, given["device_api"])

    @shown_as(lambda self, block_x, block_y, device_api=_ANY_GPU: ...)
    def gpu_blocks(self, *args: Any, **named: Any) -> Self:
        """Run each iteration of one to three adjacent loops as a block of a GPU kernel.

            for y:         gpu_blocks(x, y)    gpu_block y:
                for x:            =>               gpu_block x:

        >>> out.gpu_blocks(x, y)
        """
        return self._map("gpu_blocks", _BLOCK_FORMS, args, named)

    @shown_as(lambda self, thread_x, thread_y, device_api=_ANY_GPU: ...)
    def gpu_threads(self, *args: Any, **named: Any) -> Self:
        """Run each iteration of one to three loops on a thread of the block that they are in.

            gpu_block y:    gpu_threads(x)    gpu_block y:
                for x:            =>              gpu_thread x:

        >>> out.gpu_blocks(y)
        >>> out.gpu_threads(x)
        """
        return self._map("gpu_threads", _THREAD_FORMS, args, named)

    @shown_as(lambda self, block_x, block_y, thread_x, thread_y, device_api=_ANY_GPU: ...)
    def gpu(self, *args: Any, **named: Any) -> Self:
        """`gpu_blocks` of the first half of these loops, and `gpu_threads` of the second.

            for y:         gpu(y, x)    gpu_block y:
                for x:        =>            gpu_thread x:

        >>> out.gpu(y, x)
        """
        return self._map("gpu", _BOTH_FORMS, args, named)

    def gpu_lanes(self, thread_x: LoopName, device_api: DeviceAPI = _ANY_GPU) -> Self:
        """Run a loop on the threads of one warp, which can read each other's registers.

            gpu_block y:    gpu_lanes(x)    gpu_block y:
                for x:           =>             gpu_lane x:

        >>> out.split(x, xo, xi, 32).gpu_blocks(xo, y)
        >>> out.gpu_lanes(xi)
        """
        device = expect(device_api, DeviceAPI, "A device API")
        return self._add(schedule.GpuLanes, loop_var(thread_x), device)

    @shown_as(lambda self, x, y, bx, by, tx, ty, x_size, y_size, tail=TailStrategy.Auto: ...)
    def gpu_tile(self, *args: Any, **named: Any) -> Self:
        """Tile one to three loops, with a block for each tile and a thread for each of its points.

            for y:      gpu_tile(x, y, bx, by, tx, ty, 16, 8)   gpu_block by:
              for x:                     =>                       gpu_block bx:
                                                                    gpu_thread ty in range(8):
                                                                      gpu_thread tx in range(16):

        Without `bx` and `by`, the block loops keep the names x and y. `tail` may follow the sizes.

        >>> out.gpu_tile(x, y, bx, by, tx, ty, 16, 8)
        """
        given = _bind("gpu_tile", _TILE_FORMS, ("tail", "device_api"), args, named)
        axes = [axis for axis in "xyz" if axis in given]
        old = tuple(loop_var(given[axis]) for axis in axes)
        blocks = tuple(loop_var(given.get(f"b{axis}", given[axis])) for axis in axes)
        threads = tuple(loop_var(given[f"t{axis}"]) for axis in axes)
        sizes = tuple(size(given[f"{axis}_size"], "A tile's size") for axis in axes)
        tails = (given["tail"],) * len(axes)
        return self._add(schedule.GpuTile, old, blocks, threads, sizes, tails, given["device_api"])

    def gpu_single_thread(self, device_api: DeviceAPI = _ANY_GPU) -> Self:
        """Run all of this stage's loops on one GPU thread, which keeps its data on the device.

            for x:    gpu_single_thread()    gpu_block in range(1):
                              =>                 gpu_thread in range(1):
                                                     for x:

        >>> total.update().gpu_single_thread()
        """
        return self._add(schedule.GpuSingleThread, expect(device_api, DeviceAPI, "A device API"))
