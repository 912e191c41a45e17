"""Build and launch the kernels that `codegen/c_family/opencl.py` prints."""

from halide_nb.runtime.native.dialect import I32, I64, Ptr, Struct, address_of, size_of, stack, text
from halide_nb.runtime.native.driver import KernelText, Launch, Session, fail
from halide_nb.runtime.native.libc import Pointer, Word, calloc, free, memcpy, strlen
from halide_nb.runtime.native.opencl_api import (
    CL_DEVICE_LOCAL_MEM_SIZE,
    CL_DEVICE_MAX_WORK_ITEM_SIZES,
    CL_DEVICE_SINGLE_FP_CONFIG,
    CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT,
    CL_KERNEL_LOCAL_MEM_SIZE,
    CL_KERNEL_NUM_ARGS,
    CL_KERNEL_WORK_GROUP_SIZE,
    CL_PROGRAM_BUILD_LOG,
    Sizes,
    Status,
    check,
    cl,
    device_number,
    device_of,
    error_name,
    set_sizes,
)
from halide_nb.runtime.native.opencl_context import halide_opencl_get_build_options

_LEAST_SHARED_BYTES = 16
_MOST_AXES = 24


class Kernel(Struct):
    """With what the device allows it."""

    handle: Ptr
    parameters: I64
    most_threads: I64
    most_x: I64
    most_y: I64
    most_z: I64
    most_shared_bytes: I64


def load(session: Session, code: KernelText, result: Word) -> I32:
    device = device_of(session)
    created = stack(Status)
    program = cl.clCreateProgramWithSource(session.context, 1, address_of(code.source), 0, created)
    if not program:
        return check(session, text("read a kernel"), created.code)
    status = _build(session, program, device)
    handle = 0 if status else cl.clCreateKernel(program, code.name, created)
    cl.clReleaseProgram(program)  # which lasts as long as its kernel
    if not handle:
        return status if status else check(session, text("create a kernel"), created.code)
    kernel = Kernel(calloc(1, size_of(Kernel)))
    if not kernel:
        cl.clReleaseKernel(handle)
        return fail(session, text("Out of memory."))
    kernel.handle = handle
    _ask_for_limits(kernel, device)
    result.value = kernel
    return 0


def _build(session: Session, program: Ptr, device: Ptr) -> I32:
    # Without being asked, a division may be off by 2.5 ulp, and a square root by 3.
    ours = text("-w -cl-fp32-correctly-rounded-divide-sqrt ")
    abilities = device_number(device, CL_DEVICE_SINGLE_FP_CONFIG)
    if not abilities & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT:
        ours = text("-w -D INEXACT_DIVISION ")
    theirs = halide_opencl_get_build_options(session.user_context)
    theirs = theirs if theirs else text("")
    options = calloc(1, strlen(ours) + strlen(theirs) + 1)
    if not options:
        return fail(session, text("Out of memory."))
    memcpy(options, ours, strlen(ours))
    memcpy(options + strlen(ours), theirs, strlen(theirs))
    devices = stack(Pointer)
    devices.value = device
    code = cl.clBuildProgram(program, 1, devices, options, 0, 0)
    free(options)
    if code == 0:
        return 0
    size = stack(Word)
    cl.clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, 0, 0, size)
    log = calloc(1, size.value + 1)
    cl.clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, size.value, log, 0)
    format = text("OpenCL could not build a kernel: %s (%d).\n%s")
    status = fail(session, format, error_name(code), code, log if log else text(""))
    free(log)
    return status


def _ask_for_limits(kernel: Kernel, device: Ptr) -> None:
    handle = kernel.handle
    cl.clGetKernelInfo(handle, CL_KERNEL_NUM_ARGS, 8, address_of(kernel.parameters), 0)
    threads = address_of(kernel.most_threads)
    cl.clGetKernelWorkGroupInfo(handle, device, CL_KERNEL_WORK_GROUP_SIZE, 8, threads, 0)
    own = stack(Word)  # which does not count the parameter, as long as that is not set
    cl.clGetKernelWorkGroupInfo(handle, device, CL_KERNEL_LOCAL_MEM_SIZE, 8, own, 0)
    kernel.most_shared_bytes = device_number(device, CL_DEVICE_LOCAL_MEM_SIZE) - own.value
    axes = stack(Sizes, _MOST_AXES // 3)
    room = size_of(Sizes) * _MOST_AXES // 3
    cl.clGetDeviceInfo(device, CL_DEVICE_MAX_WORK_ITEM_SIZES, room, axes, 0)
    kernel.most_x = axes.x
    kernel.most_y = axes.y
    kernel.most_z = axes.z


def unload(session: Session, loaded: I64) -> None:
    cl.clReleaseKernel(Kernel(loaded).handle)
    free(loaded)


def launch(session: Session, loaded: I64, shape: Launch) -> I32:
    """One thread at a time, because arguments are kept in the kernel until it is enqueued."""
    kernel = Kernel(loaded)
    status = _check_limits(session, kernel, shape)
    status = status if status else check(session, text("pass an argument"), _pass(kernel, shape))
    if status:
        return status
    blocks = shape.blocks
    group = set_sizes(stack(Sizes), shape.threads.x, shape.threads.y, shape.threads.z)
    whole = set_sizes(stack(Sizes), blocks.x * group.x, blocks.y * group.y, blocks.z * group.z)
    code = cl.clEnqueueNDRangeKernel(session.queue, kernel.handle, 3, 0, whole, group, 0, 0, 0)
    return check(session, text("launch a kernel"), code)


def _check_limits(session: Session, kernel: Kernel, shape: Launch) -> I32:
    threads = shape.threads
    status = _within(session, threads.x, text("threads along x"), kernel.most_x)
    status = (
        status if status else _within(session, threads.y, text("threads along y"), kernel.most_y)
    )
    status = (
        status if status else _within(session, threads.z, text("threads along z"), kernel.most_z)
    )
    count = threads.x * threads.y * threads.z
    status = status if status else _within(session, count, text("threads"), kernel.most_threads)
    what = text("bytes of shared memory")
    return (
        status if status else _within(session, shape.shared_bytes, what, kernel.most_shared_bytes)
    )


def _within(session: Session, count: I64, what: Ptr, limit: I64) -> I32:
    if count <= limit:
        return 0
    format = text("A block needs %zd %s, but this OpenCL device allows its kernel %zd.")
    return fail(session, format, count, what, limit)


def _pass(kernel: Kernel, shape: Launch) -> I32:
    """Gives OpenCL's code."""
    index = 0
    for at in range(shape.count):
        argument = shape.arguments[at]
        size = argument.size if argument.size else size_of(Pointer)
        code = cl.clSetKernelArg(kernel.handle, index, size, address_of(argument.value))
        index += 1
        if code == 0 and not argument.size:
            code = cl.clSetKernelArg(kernel.handle, index, 8, address_of(argument.offset))
            index += 1
        if code:
            return code
    if index == kernel.parameters:
        return 0
    return cl.clSetKernelArg(kernel.handle, index, max(shape.shared_bytes, _LEAST_SHARED_BYTES), 0)
