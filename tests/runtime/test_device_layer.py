"""What no real device does on request: a driver that counts its kernels and fails when told to."""

import ctypes

import pytest

from halide_nb.codegen.machine import Effort, compile_module
from halide_nb.errors import HalideError
from halide_nb.ir.types import U8
from halide_nb.runtime import devices
from halide_nb.runtime.buffers import Memory, RawBuffer
from halide_nb.runtime.drivers import layer_exports
from halide_nb.runtime.library import device_symbols
from halide_nb.runtime.loader import load_object
from halide_nb.runtime.native.devices import halide_nb_device_interface
from halide_nb.runtime.native.dialect import I32, I64, Ptr, Struct, size_of, static, text
from halide_nb.runtime.native.driver import (
    MOST_KERNELS,
    Device,
    Driver,
    KernelText,
    Launch,
    Session,
    fail,
)
from halide_nb.runtime.native.libc import Word
from halide_nb.runtime.translator import translate
from halide_nb.target import get_host_target


class State(Struct):
    interface: Ptr
    context: Ptr
    room: I64  # for this many more allocations
    loads: I64
    loaded: I64
    launched: I64


_device, _state = static(Device), static(State)


def start() -> State:
    _state.interface = halide_nb_device_interface(_device, _describe)
    return _state


def _describe(driver: Driver) -> None:
    driver.name = text("Mock")
    driver.has_addresses = True
    driver.enter = _enter
    driver.leave = _nothing
    driver.sync = _enter
    driver.allocate = _allocate
    driver.free = _free
    driver.load = _load
    driver.unload = _unload
    driver.launch = _launch
    driver.close = _nothing


def _enter(session: Session) -> I32:
    session.context = _state.context
    return 0


def _nothing(address: Ptr) -> None:
    return


def _allocate(session: Session, size: I64, memory: Word) -> I32:
    if not _state.room:
        return fail(session, text("No room for %zd bytes."), size)
    memory.value = _state.room << 20
    _state.room -= 1
    return 0


def _free(session: Session, memory: I64) -> I32:
    _state.room += 1
    return 0


def _load(session: Session, code: KernelText, handle: Word) -> I32:
    if code.digest < 0:
        return fail(session, text("It does not compile."))
    handle.value = code.digest
    _state.loads += 1
    _state.loaded += 1
    return 0


def _unload(session: Session, handle: I64) -> None:
    _state.loaded -= 1


def _launch(session: Session, handle: I64, launch: Launch) -> I32:
    _state.launched = handle
    return 0


@pytest.fixture(scope="module")
def started():
    target = get_host_target()
    code = compile_module(translate([start], target, imports=layer_exports()), target, Effort.QUICK)
    library = load_object(code.object, device_symbols(None), ["start"])
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(library))  # The layer never forgets a device.
    return State(ctypes.CFUNCTYPE(ctypes.c_void_p)(library.address("start"))())


@pytest.fixture
def mock(started):
    started.context, started.room, started.loads = 1, 1, 0
    yield started
    devices.call("halide_device_release", started.interface)
    assert (started.loaded, started.room) == (0, 1)


def launch(mock, digest, blocks=1):
    memory = Memory(size_of(KernelText) + size_of(Launch))
    code = KernelText(memory.address)
    shape = Launch(code[1])
    code.digest = digest
    for extents in (shape.blocks, shape.threads):
        extents.x = extents.y = extents.z = 1
    shape.blocks.y = blocks
    devices.call("halide_nb_launch", mock.interface, code, shape)


def test_the_kernels_that_were_used_last_stay_loaded(mock):
    for digest in range(1, MOST_KERNELS + 11):
        launch(mock, 0)
        launch(mock, digest)
        assert mock.launched == digest
    assert (mock.loads, mock.loaded) == (MOST_KERNELS + 11, MOST_KERNELS)


def test_each_context_loads_its_own_kernels(mock):
    for mock.context in (1, 2, 1, 2):
        launch(mock, 7)
    devices.call("halide_device_release", mock.interface)
    mock.context = 1
    assert (mock.loads, mock.loaded) == (2, 1)


def test_a_kernel_that_does_not_load_fails_each_time_that_it_has_threads(mock):
    launch(mock, -1, blocks=0)
    for _ in range(2):
        with pytest.raises(HalideError, match="It does not compile"):
            launch(mock, -1)


def test_unused_memory_makes_way_before_an_allocation_fails(mock):
    small, large = RawBuffer.over(U8, [(0, 100)]), RawBuffer.over(U8, [(0, 5000)])
    devices.call("halide_device_malloc", small.address, mock.interface)
    with pytest.raises(HalideError, match="No room for 5000 bytes"):
        devices.call("halide_device_malloc", large.address, mock.interface)

    devices.call("halide_device_free", small.address)
    assert mock.room == 0
    devices.call("halide_device_malloc", large.address, mock.interface)
    assert large.struct.device
    devices.call("halide_device_free", large.address)
