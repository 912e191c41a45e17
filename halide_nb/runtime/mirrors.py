"""Host memory that may have a copy on a device, and the bookkeeping that keeps either from lying.

All the views of one block of memory share a Mirror, so they agree on which side is newer.
"""

from __future__ import annotations

import threading
import weakref
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from halide_nb.errors import HalideError
from halide_nb.ir.kinds import DEVICE_DIRTY, HOST_DIRTY
from halide_nb.ir.types import U8, Type
from halide_nb.program.algorithm import Data
from halide_nb.runtime.buffers import RawBuffer, describe
from halide_nb.target import DeviceAPI


class DeviceMemory:
    """What a descriptor's `device` stands for. It is freed when this object is collected."""

    def __init__(self, api: DeviceAPI, raw: RawBuffer, owner: object = None) -> None:
        """With an `owner`, the memory is that object's, and is only let go of."""
        self.api, self.handle, self.interface = api, *raw.device_state[:2]
        # Other code on the device may write it at any time.
        self.is_shared = owner is not None
        self._owner = owner
        release = "halide_device_free" if owner is None else "halide_device_detach_native"
        weakref.finalize(self, _release, release, self.handle, self.interface).atexit = False


def _release(function: str, handle: int, interface: int) -> None:
    raw = RawBuffer(U8, b"", 0, (handle, interface, 0))
    with suppress(HalideError):  # The device has failed, and whoever used it has been told.
        device_call(function, raw.address)


def device_call(function: str, *arguments: int | DeviceAPI) -> None:
    from halide_nb.runtime import devices  # loading LLVM takes a while

    devices.call(function, *arguments)


class _Loan:
    """Lives as long as any array that was handed out, or any view of one."""


class _Lent:
    def __init__(self, array: NDArray[Any], loan: _Loan) -> None:
        self.__array_struct__, self._keep_alive = array.__array_struct__, (array, loan)


class Mirror:
    def __init__(self, whole: Data, type_: Type, is_borrowed: bool) -> None:
        self.whole, self.type = whole, type_
        self.viewers = weakref.WeakSet[Mirrored]()
        self.lock = threading.RLock()
        self.memory: DeviceMemory | None = None
        self.flags = 0
        self._is_borrowed = is_borrowed
        self._last_described: tuple[Data, bytes, int] | None = None
        self._loan: weakref.ref[_Loan] | None = None

    def adopt(self, memory: DeviceMemory | None) -> None:
        self.memory = memory
        for viewer in list(self.viewers):
            viewer._memory = None if memory else viewer._host

    def describe(self, data: Data) -> RawBuffer:
        """A descriptor of the whole, in the shape of one of its views."""
        last, memory = self._last_described, self.memory
        if last is None or last[0] is not data:
            last = self._last_described = (data, *describe(data))
        state = (memory.handle, memory.interface, self.flags) if memory else (0, 0, 0)
        return RawBuffer(self.type, last[1], last[2], state)

    def is_exposed(self) -> bool:
        """Whether arrays that it knows nothing of may read and write the host's side.

        Putting a caller's array on a device by name is a promise to keep to the dirty bits.
        """
        is_lent = self._loan is not None and self._loan() is not None
        return is_lent or (self._is_borrowed and not self.memory)

    def note_loans(self) -> None:
        """An array that was handed out since the last upload may have been written."""
        if self._loan is not None:
            self.flags = self.flags or HOST_DIRTY
            self._loan = self._loan if self._loan() else None

    def to_host(self, will_write: bool = False) -> None:
        with self.lock:
            if not self.memory:
                return
            if self.memory.is_shared and not self.flags and self.whole.array.flags.writeable:
                self.flags = DEVICE_DIRTY
            if self.flags & DEVICE_DIRTY:
                raw = self.describe(self.whole)
                device_call("halide_copy_to_host", raw.address)
                self.flags = 0
            if will_write:
                self.flags = HOST_DIRTY

    def to_device(self, api: DeviceAPI, copies: bool = True) -> DeviceMemory:
        with self.lock:
            if self.memory and self.memory.api is not api:
                self.leave_device()
            if not self.memory:
                raw = self.describe(self.whole)
                device_call("halide_device_malloc", raw.address, api)
                self.adopt(DeviceMemory(api, raw))
                self.flags = HOST_DIRTY
            self.note_loans()
            if copies and self.flags & HOST_DIRTY:
                raw = self.describe(self.whole)
                device_call("halide_copy_to_device", raw.address, api)
                self.flags = 0
            assert self.memory
            return self.memory

    def leave_device(self) -> None:
        """Free the device's copy, and lose no values."""
        with self.lock:
            self.to_host()
            self.adopt(None)

    def share_device(self, api: DeviceAPI) -> DeviceMemory:
        """For another library, which must keep the result while it uses the memory."""
        with self.lock:
            memory = self.to_device(api)
            memory.is_shared, self._loan = True, None
            return memory

    def wrap(self, api: DeviceAPI, native: int, owner: object) -> None:
        """Take another library's memory as the device's copy, and the newer one."""
        raw = self.describe(self.whole)
        device_call("halide_device_wrap_native", raw.address, native, api)
        self.adopt(DeviceMemory(api, raw, owner))

    def lend(self, array: NDArray[Any]) -> NDArray[Any]:
        """A view of values that are current on the host, and will be for as long as it lives."""
        with self.lock:
            if self.memory and self.memory.is_shared:  # Two sides cannot both be the newer.
                array = array.view()
                array.flags.writeable = False
                return array
            loan = (self._loan and self._loan()) or _Loan()
            self._loan = weakref.ref(loan)
        return np.asarray(_Lent(array, loan)).view(array.dtype)


class Mirrored:
    """The part of a Buffer that the runtime knows."""

    _type: Type | None = None
    _host: Data | None = None  # whose values may be stale
    # The same while no device has a copy. Native code reads it, and else leaves the call to Python.
    _memory: Data | None = None
    _is_borrowed = False
    _mirror_if_any: Mirror | None = None

    @property
    def _mirror(self) -> Mirror:
        if self._mirror_if_any is None:
            if self._host is None or self._type is None:
                raise HalideError(f"{self!r} has no memory to read or write.")
            mirror = Mirror(self._host, self._type, self._is_borrowed)
            mirror.viewers.add(self)
            vars(self).setdefault("_mirror_if_any", mirror)  # Another thread may be here too.
        assert self._mirror_if_any
        return self._mirror_if_any

    def _view_same_memory(self, other: Mirrored) -> None:
        self._type = other._type
        if other._host is not None:
            mirror = self._mirror_if_any = other._mirror
            with mirror.lock:
                mirror.viewers.add(self)
                self._host, self._memory = other._host, other._memory

    def _leave_mirror(self) -> None:
        """Before it is given other memory."""
        if mirror := vars(self).pop("_mirror_if_any", None):
            mirror.viewers.discard(self)
        self._host, self._memory, self._is_borrowed = None, None, False

    def _on_host(self, will_write: bool = False) -> Data:
        """The current values."""
        if self._memory is not None:
            return self._memory
        self._mirror.to_host(will_write)
        assert self._host is not None
        return self._host
