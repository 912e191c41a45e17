"""Call a pipeline for a device on Buffers, which keep their copies there from call to call.

Arrays need none of this: `native/entry.py` copies them back and frees their copies. A Buffer is
passed as an array would be if nothing could be gained, or if native code is to refuse it.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from halide_nb.ir.kinds import DEVICE_DIRTY, HOST_DIRTY
from halide_nb.program.algorithm import Data
from halide_nb.runtime import devices
from halide_nb.runtime.buffers import RawBuffer, describe
from halide_nb.runtime.mirrors import DeviceMemory, Mirror, Mirrored
from halide_nb.target import DeviceAPI

if TYPE_CHECKING:
    from halide_nb.runtime.call import Slot


def enter_with_buffers(
    enter: Callable[..., Any], api: DeviceAPI, slots: Sequence[Slot], *values: object
) -> Any:
    if len(values) != len(slots):
        return enter(*values)
    with ExitStack() as afterwards:
        passed = list(values)
        # The outputs are settled last, in case one is also an input.
        for index in reversed(range(len(values))):
            value = values[index]
            if isinstance(value, Mirrored) and value._host is not None:
                passed[index] = _pass(value._mirror, value._host, slots[index], api, afterwards)
        return enter(*passed)


def _pass(mirror: Mirror, data: Data, slot: Slot, api: DeviceAPI, afterwards: ExitStack) -> object:
    array = data.array
    is_whole = array.size == mirror.whole.array.size
    suits = (slot.type, slot.dimensions) == (mirror.type, array.ndim) and array.size
    with mirror.lock:
        if mirror.memory and mirror.memory.api is not api and not mirror.memory.is_shared:
            mirror.leave_device()
        if (
            suits
            and _can_stay(mirror, is_whole, api)
            and (array.flags.writeable or not slot.is_output)
        ):
            try:
                prepare = _whole if is_whole else _part
                return prepare(mirror, data, slot.is_output, api, afterwards)
            except struct.error:  # a stride beyond 32 bits
                pass
        mirror.to_host(will_write=slot.is_output)
        return data


def _can_stay(mirror: Mirror, is_whole: bool, api: DeviceAPI) -> bool:
    if mirror.memory is None:
        return is_whole and not mirror.is_exposed()
    # To show one part to an array would be to copy back all, while threads may be writing others.
    return mirror.memory.api is api and (is_whole or not mirror.is_exposed())


def _whole(
    mirror: Mirror, data: Data, is_output: bool, api: DeviceAPI, afterwards: ExitStack
) -> RawBuffer:
    mirror.note_loans()
    if mirror.memory and mirror.memory.is_shared and data.array.flags.writeable:
        mirror.flags = mirror.flags or DEVICE_DIRTY
    raw, given, flags_before = mirror.describe(data), mirror.memory, mirror.flags

    def settle() -> None:
        handle, _, flags = raw.device_state
        used = given or (DeviceMemory(api, raw) if handle else None)
        with mirror.lock:
            if is_output:
                if used is not mirror.memory:
                    mirror.adopt(used)
                # A failure may have discarded it, and then the sides need not agree.
                mirror.flags = flags or HOST_DIRTY
            elif used and not mirror.memory:
                mirror.adopt(used)
                mirror.flags = flags
            elif given is mirror.memory:
                mirror.flags &= ~(flags_before & ~flags)
            if mirror.is_exposed():
                mirror.to_host()

    afterwards.callback(settle)
    return raw


def _part(
    mirror: Mirror, data: Data, is_output: bool, api: DeviceAPI, afterwards: ExitStack
) -> RawBuffer:
    """The dirty bits are of the whole, so the device's side is kept current throughout."""
    raw = RawBuffer(mirror.type, *describe(data))
    memory, whole = mirror.to_device(api), mirror.describe(mirror.whole)
    offset = raw.struct.host - whole.struct.host
    devices.call("halide_nb_device_view", whole.address, offset, raw.address)
    view = DeviceMemory(api, raw, owner=memory)
    is_newer = mirror.flags or (memory.is_shared and data.array.flags.writeable)
    raw.struct.flags = DEVICE_DIRTY if is_newer else 0

    def settle(keep_alive: DeviceMemory) -> None:
        with mirror.lock:
            flags = raw.device_state[2]
            if flags & HOST_DIRTY:
                devices.call("halide_copy_to_device", raw.address, api)
            elif is_output and mirror.flags == HOST_DIRTY:  # Another thread wrote another part.
                devices.call("halide_copy_to_host", raw.address)
            elif is_output:
                mirror.flags = DEVICE_DIRTY

    afterwards.callback(settle, view)
    return raw
