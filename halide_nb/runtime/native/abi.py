"""The structs of Halide's C ABI, laid out as in HalideRuntime.h."""

from collections.abc import Callable
from typing import Annotated

from halide_nb.runtime.native.dialect import I32, I64, U8, U16, Inline, Ptr, Struct

Task = Callable[[Ptr, I32, Ptr], I32]  # (user context, index, closure) to 0 or an error code


class HalideType(Struct):
    """halide_type_t"""

    code: U8
    bits: U8
    lanes: U16


class HalideDimension(Struct):
    """halide_dimension_t. The stride counts elements."""

    min: I32
    extent: I32
    stride: I32
    flags: I32


OnBuffer = Callable[[Ptr, Ptr], I32]  # (user context, buffer)
OnBufferWith = Callable[[Ptr, Ptr, Ptr], I32]  # and an interface or another buffer


class DeviceInterface(Struct):
    """halide_device_interface_t"""

    device_malloc: OnBufferWith
    device_free: OnBuffer
    device_sync: OnBuffer
    device_release: Callable[[Ptr, Ptr], None]
    copy_to_host: OnBuffer
    copy_to_device: OnBufferWith
    device_and_host_malloc: OnBufferWith
    device_and_host_free: OnBuffer
    buffer_copy: Callable[[Ptr, Ptr, Ptr, Ptr], I32]
    device_crop: OnBufferWith
    device_slice: Callable[[Ptr, Ptr, I32, I32, Ptr], I32]
    device_release_crop: OnBuffer
    wrap_native: Callable[[Ptr, Ptr, I64, Ptr], I32]
    detach_native: OnBuffer
    compute_capability: Callable[[Ptr, Ptr, Ptr], I32]
    impl: Ptr


class HalideBuffer(Struct):
    """halide_buffer_t. `host` points to the element at the mins, or is null in a bounds query."""

    device: I64
    device_interface: DeviceInterface
    host: Ptr
    flags: I64
    type: Annotated[HalideType, Inline()]
    dimensions: I32
    dim: HalideDimension
    padding: Ptr


class HalideTraceEvent(Struct):
    """halide_trace_event_t"""

    func: Ptr
    value: Ptr
    coordinates: Ptr
    trace_tag: Ptr
    type: Annotated[HalideType, Inline()]
    event: I32
    parent_id: I32
    value_index: I32
    dimensions: I32


class HalideTracePacket(Struct):
    """halide_trace_packet_t. Its coordinates, value, name and tag follow it, padded to `size`."""

    size: I32
    id: I32
    type: Annotated[HalideType, Inline()]
    event: I32
    parent_id: I32
    value_index: I32
    dimensions: I32
