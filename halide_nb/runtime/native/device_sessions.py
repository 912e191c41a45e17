"""What surrounds each use of a device: locks, entering its driver, timing, and reporting errors."""

from typing import Annotated

from halide_nb.runtime.native.abi import DeviceInterface, HalideBuffer
from halide_nb.runtime.native.buffers import NO_INTERFACE, WRONG_INTERFACE
from halide_nb.runtime.native.dialect import (
    I32,
    I64,
    Atomic32,
    Atomic64,
    Inline,
    Ptr,
    Struct,
    fetch_add,
    static,
    text,
)
from halide_nb.runtime.native.driver import FAILED, Device, Driver, Session, fail
from halide_nb.runtime.native.libc import free
from halide_nb.runtime.native.messages import halide_error
from halide_nb.runtime.native.system import monotonic_nanoseconds
from halide_nb.runtime.native.waiting import Lock, acquire, release

OURS = 0x6E62  # as an interface's `impl`, where Halide's have an address
SYNC_FAILED = -17

_LOCKS = 61


class Tally(Struct):
    count: Atomic64
    bytes: Atomic64
    nanoseconds: Atomic64


class Activity(Struct):
    """Totals for the process. Time is counted only while someone is measuring."""

    measurers: Atomic32
    kernels: Annotated[Tally, Inline()]
    to_device: Annotated[Tally, Inline()]
    to_host: Annotated[Tally, Inline()]
    within_device: Annotated[Tally, Inline()]
    allocations: Annotated[Tally, Inline()]  # that the drivers have made
    frees: Annotated[Tally, Inline()]
    loads: Annotated[Tally, Inline()]


class Shared(Struct):
    forks: I32
    buffer_locks: Annotated[Lock, Inline(_LOCKS)]  # by the address of a halide_buffer_t


ACTIVITY = static(Activity)
_shared = static(Shared)


def halide_nb_device_activity() -> Activity:
    return ACTIVITY


def note_fork() -> None:
    _shared.forks += 1


def is_inherited(device: Device) -> bool:
    """Whether a parent process started the driver. Its threads and its memory are not here."""
    return device.generation != 0 and device.generation != _shared.forks + 1


def driver_of(session: Session) -> Driver:
    return Device(session.device).driver


def open_session(
    session: Session, context: Ptr, interface: DeviceInterface, buffer: HalideBuffer
) -> I32:
    """Take the lock of `buffer`, unless that is null. `close_session` follows even a failure."""
    session.user_context = context
    if not interface:
        fail(session, text("A device interface is null."))
        return NO_INTERFACE
    if interface.impl != OURS:
        fail(
            session,
            text("A device interface is from Halide's runtime, and halide_nb needs its own."),
        )
        return WRONG_INTERFACE
    session.device = interface
    name = driver_of(session).name
    if is_inherited(Device(interface)):
        return fail(
            session,
            text(
                "%s cannot be used after a fork, since the parent process had used it.\n"
                "  Start processes with the method 'spawn', or before the first use of the device."
            ),
            name,
        )
    if not buffer:
        return 0
    session.buffer_lock = _shared.buffer_locks[(buffer >> 3) % _LOCKS]
    acquire(session.buffer_lock)
    if buffer.device and buffer.device_interface != interface:
        fail(session, text("A buffer is on another device than %s's. Free it there first."), name)
        return WRONG_INTERFACE
    return 0


def enter(session: Session) -> I32:
    """Be ready to call the driver."""
    if not session.is_entered:
        Device(session.device).generation = _shared.forks + 1
        if driver_of(session).enter(session):
            return FAILED
        session.is_entered = True
    return 0


def close_session(session: Session, status: I32) -> I32:
    """Report a failure last of all, since the handler may use the device, or never return."""
    if session.is_entered:
        driver_of(session).leave(session)
    if session.buffer_lock:
        release(session.buffer_lock)
    if status:
        message = session.problem if session.problem else text("A device failed.")
        halide_error(session.user_context, message)
    free(session.problem)
    return status


def synchronize(session: Session) -> I32:
    if enter(session):
        return FAILED
    return SYNC_FAILED if driver_of(session).sync(session) else 0


def start_timing(session: Session) -> I64:
    """While someone is measuring, earlier work must end before the clock starts."""
    if not ACTIVITY.measurers:
        return 0
    synchronize(session)
    return monotonic_nanoseconds()


def stop_timing(session: Session, started: I64, tally: Tally, size: I64) -> I32:
    count(tally, size)
    if not started:
        return 0
    status = synchronize(session)
    fetch_add(tally.nanoseconds, monotonic_nanoseconds() - started)
    return status


def count(tally: Tally, size: I64) -> None:
    fetch_add(tally.count, 1)
    fetch_add(tally.bytes, size)
