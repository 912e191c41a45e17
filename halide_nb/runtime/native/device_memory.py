"""Memory on a device: what a buffer's `device` field means, and the blocks kept for reuse."""

from halide_nb.runtime.native.abi import DeviceInterface, HalideBuffer
from halide_nb.runtime.native.buffers import halide_can_reuse_device_allocations
from halide_nb.runtime.native.device_sessions import ACTIVITY, count, driver_of, enter
from halide_nb.runtime.native.dialect import (
    I32,
    I64,
    Bool,
    Ptr,
    Struct,
    address_of,
    bit_length,
    size_of,
    stack,
    static,
    text,
)
from halide_nb.runtime.native.driver import BUCKETS, FAILED, Device, Session, fail
from halide_nb.runtime.native.libc import Pointer, Word, calloc, free
from halide_nb.runtime.native.waiting import acquire, release

DEFAULT_CAP = 512 << 20
MOST_UNUSED = 256
MALLOC_FAILED, FREE_FAILED = -16, -18

_SMALLEST = 256
_SIGNIFICANT_BITS = 4  # of a block's size, so that a sixteenth to an eighth may be wasted


class Allocation(Struct):
    """What `device` points to, unless the API's memory is an address."""

    memory: I64
    offset: I64  # of the buffer's first element
    size: I64  # of the memory; 0 for a crop or for the caller's own, which are not ours to free
    span: I64  # how much of it the buffer covers
    handle: I64  # the buffer's `device`
    context: Ptr
    queue: Ptr  # which may still be using it, once it is unused
    next: Ptr


class Settings(Struct):
    cap_change: I64


_settings = static(Settings)


def halide_nb_set_device_cap(size: I64) -> None:
    """Set how many bytes each API keeps for reuse, from the next time that any are freed."""
    _settings.cap_change = size - DEFAULT_CAP


def _has_addresses(interface: DeviceInterface) -> Bool:
    return Device(interface).driver.has_addresses


def memory_of(buffer: HalideBuffer) -> I64:
    if _has_addresses(buffer.device_interface):
        return buffer.device
    return Allocation(buffer.device).memory


def offset_of(buffer: HalideBuffer) -> I64:
    return 0 if _has_addresses(buffer.device_interface) else Allocation(buffer.device).offset


def element_bytes(buffer: HalideBuffer) -> I64:
    return (buffer.type.bits + 7) >> 3


def bytes_before(buffer: HalideBuffer) -> I64:
    """From the lowest address of the buffer to its first element."""
    before = 0
    for d in range(buffer.dimensions):
        before -= min(buffer.dim[d].stride, 0) * max(buffer.dim[d].extent - 1, 0)
    return before * element_bytes(buffer)


def span_of(buffer: HalideBuffer) -> I64:
    """The bytes from the lowest address of the buffer to the end of its highest element."""
    span = 1
    for d in range(buffer.dimensions):
        dim = buffer.dim[d]
        if dim.extent <= 0:
            return 0
        span += max(dim.stride, -dim.stride) * (dim.extent - 1)
    return span * element_bytes(buffer)


def refer(buffer: HalideBuffer, interface: DeviceInterface, memory: I64, offset: I64) -> Bool:
    """Give the buffer memory that something else owns. It fails if the host has no room."""
    view = Allocation(0)
    if not _has_addresses(interface):
        view = Allocation(calloc(1, size_of(Allocation)))
        if not view:
            return False
    _point(buffer, interface, memory, offset, view)
    return True


def halide_nb_borrow(
    buffer: HalideBuffer, owner: HalideBuffer, start: I64, view: Allocation
) -> None:
    """Give a buffer the owner's memory from element `start` on, for as long as `view` lasts."""
    offset = offset_of(owner) + start * element_bytes(owner)
    _point(buffer, owner.device_interface, memory_of(owner), offset, view)


def _point(
    buffer: HalideBuffer, interface: DeviceInterface, memory: I64, offset: I64, view: Allocation
) -> None:
    buffer.device = memory + offset
    buffer.device_interface = interface
    if not _has_addresses(interface):
        view.memory = memory
        view.offset = offset
        buffer.device = view


def forget(buffer: HalideBuffer) -> None:
    """The opposite of `refer`. Memory that is ours stays allocated."""
    is_record = buffer.device and not _has_addresses(buffer.device_interface)
    if is_record and not Allocation(buffer.device).size:
        free(buffer.device)
    buffer.device = 0
    buffer.device_interface = DeviceInterface(0)


def allocate_for(session: Session, buffer: HalideBuffer) -> I32:
    if buffer.device:
        return 0
    if enter(session):
        return FAILED
    device = Device(session.device)
    span = span_of(buffer)
    step = max(1 << max(bit_length(span) - _SIGNIFICANT_BITS, 0), _SMALLEST)
    size = (max(span, 1) + step - 1) & -step
    block = _take_unused(session, size)
    block = block if block else _allocate(session, size)
    if not block:
        # A size that was rounded up may be more than the device allows.
        trim(session, 0)
        free(session.problem)
        session.problem = 0
        block = _allocate(session, max(span, 1))
    if not block:
        return MALLOC_FAILED
    block.span = span
    block.offset = bytes_before(buffer) if span else 0
    block.handle = block.memory + block.offset if device.driver.has_addresses else block
    acquire(device.memory_lock)
    _push(_bucket(device, block.handle), block)
    release(device.memory_lock)
    buffer.device = block.handle
    buffer.device_interface = device.interface
    return 0


def is_whole(buffer: HalideBuffer) -> Bool:
    """Whether the gaps between its elements on the device belong to no other buffer."""
    device = Device(buffer.device_interface)
    acquire(device.memory_lock)
    block = Allocation(_link_to(device, buffer.device).value)
    span = block.span if block else -1
    release(device.memory_lock)
    return span == span_of(buffer)


def free_for(session: Session, buffer: HalideBuffer) -> I32:
    if enter(session):
        return FAILED
    device = Device(session.device)
    acquire(device.memory_lock)
    link = _link_to(device, buffer.device)
    block = Allocation(link.value)
    if block:
        link.value = block.next
    release(device.memory_lock)
    forget(buffer)
    if not block:
        return 0
    cap = DEFAULT_CAP + _settings.cap_change
    may_keep = halide_can_reuse_device_allocations(session.user_context) and block.size <= cap
    if not may_keep or block.context != session.context:
        return _free(session, block)
    block.queue = session.queue
    acquire(device.memory_lock)
    _push(device.unused, block)
    release(device.memory_lock)
    return trim(session, cap)


def trim(session: Session, cap: I64) -> I32:
    """Free the oldest of this context's unused blocks, until the rest are within the cap."""
    device = Device(session.device)
    surplus = stack(Pointer)
    total = 0
    blocks = 0
    acquire(device.memory_lock)
    link = device.unused
    while link.value:
        block = Allocation(link.value)
        if block.context == session.context:
            total += block.size
            blocks += 1
        if block.context == session.context and (total > cap or blocks > MOST_UNUSED):
            link.value = block.next
            _push(surplus, block)
        else:
            link = Pointer(address_of(block.next))
    release(device.memory_lock)
    status = 0
    while surplus.value:
        block = Allocation(surplus.value)
        surplus.value = block.next
        status = min(status, _free(session, block))
    return status


def has_memory_in_use(device: Device, context: Ptr) -> Bool:
    found = False
    acquire(device.memory_lock)
    for bucket in range(BUCKETS):
        block = Allocation(device.in_use[bucket].value)
        while block:
            found = found or block.context == context
            block = Allocation(block.next)
    release(device.memory_lock)
    return found


def _take_unused(session: Session, size: I64) -> Allocation:
    device = Device(session.device)
    acquire(device.memory_lock)
    link = device.unused
    block = Allocation(link.value)
    while block:
        # Only its own queue is sure to have finished with it before it is used again.
        if block.size == size and block.context == session.context and block.queue == session.queue:
            link.value = block.next
            break
        link = Pointer(address_of(block.next))
        block = Allocation(link.value)
    release(device.memory_lock)
    return block


def _allocate(session: Session, size: I64) -> Allocation:
    block = Allocation(calloc(1, size_of(Allocation)))
    if not block:
        fail(session, text("The host has no memory left."))
    elif driver_of(session).allocate(session, size, Word(address_of(block.memory))):
        free(block)
        return Allocation(0)
    else:
        block.size = size
        block.context = session.context
        count(ACTIVITY.allocations, size)
    return block


def _free(session: Session, block: Allocation) -> I32:
    status = driver_of(session).free(session, block.memory)
    count(ACTIVITY.frees, block.size)
    free(block)
    return FREE_FAILED if status else 0


def _push(head: Pointer, block: Allocation) -> None:
    block.next = head.value
    head.value = block


def _bucket(device: Device, handle: I64) -> Pointer:
    return device.in_use[(handle * 0x1E3779B97F4A7C15 >> 40) & (BUCKETS - 1)]


def _link_to(device: Device, handle: I64) -> Pointer:
    """What points to the block in use with this handle, or else the end of its list."""
    link = _bucket(device, handle)
    while link.value and Allocation(link.value).handle != handle:
        link = Pointer(address_of(Allocation(link.value).next))
    return link
