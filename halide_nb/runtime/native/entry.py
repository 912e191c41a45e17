"""The way from Python into a pipeline: check and convert the arguments, and run without the GIL.

This takes the common kinds of value. For anything else it names the argument and the Problem, and
`runtime/call.py` either converts the value and tries again, or words the error.
"""

from collections.abc import Callable
from typing import Annotated

from halide_nb.ir.types import TypeCode
from halide_nb.runtime.native.abi import HalideBuffer, HalideDimension, HalideType
from halide_nb.runtime.native.cpython import (
    NPY_ARRAY_C_CONTIGUOUS,
    NPY_ARRAY_WRITEABLE,
    Py_BuildValue,
    Py_DecRef,
    Py_IncRef,
    PyArray,
    PyByteArray_AsString,
    PyBytes_FromStringAndSize,
    PyErr_Clear,
    PyErr_Occurred,
    PyEval_RestoreThread,
    PyEval_SaveThread,
    PyFloat_AsDouble,
    PyLong_AsLongLong,
    PyLong_AsUnsignedLongLong,
    PyObject,
    PyObject_GetAttr,
    PyTuple_GetItem,
    PyTuple_Size,
)
from halide_nb.runtime.native.dialect import (
    I32,
    I64,
    Bool,
    Inline,
    Ptr,
    Struct,
    address_of,
    size_of,
    stack,
    text,
)
from halide_nb.runtime.native.floats import FLOAT64, convert
from halide_nb.runtime.native.journal import Journal
from halide_nb.runtime.native.libc import Word, free, memcpy
from halide_nb.runtime.native.threads import this_thread

# Why an argument was not taken.
COUNT, KIND, RANGE, DTYPE, DIMENSIONS, READ_ONLY, MISALIGNED, TOO_LARGE = range(1, 9)

_INT = TypeCode.INT
_INT32_MAX = 2**31 - 1


class Known(Struct):
    """The Python types and attribute names to recognise."""

    int_type: Ptr
    bool_type: Ptr
    float_type: Ptr
    tuple_type: Ptr
    array_type: Ptr
    data_type: Ptr
    raw_type: Ptr  # A bytearray that holds a halide_buffer_t.
    memory_name: Ptr
    array_name: Ptr
    mins_name: Ptr


class Parameter(Struct):
    type: Annotated[HalideType, Inline()]
    dimensions: I32  # -1 for a scalar
    is_output: I32
    float_format: I32  # 0 for an integer
    dtype: Ptr


class Prototype(Struct):
    """Followed in memory by its Parameters."""

    entry: Callable[[Ptr, Ptr], I32]
    known: Known
    count: I64
    total_dimensions: I64


class Argument(Struct):
    scalar: I64  # Its low bytes come first, so this is also the address of a narrower type.
    array: PyArray  # A reference, held while the pipeline runs.
    buffer: Annotated[HalideBuffer, Inline()]


def halide_nb_enter(prototype_bytes: Ptr, values: Word, count: I64) -> Ptr:
    """A METH_FASTCALL function, whose `self` is a bytearray that holds a Prototype.

    Returns None after a silent success; (problem, index) if an argument was not taken; or else
    the fields of a `runtime.report.Report`.
    """
    prototype = Prototype(PyByteArray_AsString(prototype_bytes))
    if count != prototype.count:
        return Py_BuildValue(text("LL"), COUNT, 0)
    arguments = stack(Argument, count)
    argv = stack(Word, count)
    dims = stack(HalideDimension, prototype.total_dimensions)
    outcome = 0
    problem = 0
    for i in range(count):
        parameter = Parameter(prototype[1])[i]
        value = PyObject(values[i].value)
        argument = arguments[i]
        if parameter.dimensions < 0:
            argv[i].value = address_of(argument.scalar)
            problem = _take_scalar(argument, parameter, value, prototype.known)
        elif value.type == prototype.known.raw_type:
            argv[i].value = PyByteArray_AsString(value)
        else:
            argv[i].value = argument.buffer
            argument.buffer.dim = dims
            dims = dims[parameter.dimensions]
            problem = _take_buffer(argument, parameter, value, prototype.known)
        if problem:
            PyErr_Clear()
            outcome = Py_BuildValue(text("LL"), problem, i)
            break
    if not problem:
        outcome = _run(prototype, argv, arguments)
    for i in range(count):
        Py_DecRef(arguments[i].array)
    return outcome


def _run(prototype: Prototype, argv: Word, arguments: Argument) -> Ptr:
    journal = stack(Journal)
    thread = this_thread()
    outer = thread.call  # A Python extern may itself call a pipeline.
    thread.call = journal
    python = PyEval_SaveThread()
    result = prototype.entry(journal, argv)
    for i in range(prototype.count):
        # An array has a copy on a device only during a call.
        buffer = arguments[i].buffer
        if buffer.device:
            result = result if result else buffer.device_interface.copy_to_host(journal, buffer)
            buffer.device_interface.device_free(journal, buffer)
    PyEval_RestoreThread(python)
    thread.call = outer
    if not (result or journal.error or journal.records or journal.has_overflowed):
        return Py_BuildValue(text(""))
    outcome = Py_BuildValue(
        text("LyNLL"),
        result,
        journal.error,
        PyBytes_FromStringAndSize(journal.records, journal.used),
        journal.has_overflowed,
        journal,
    )
    free(journal.error)
    free(journal.records)
    return outcome


def _take_scalar(argument: Argument, parameter: Parameter, value: PyObject, known: Known) -> I32:
    bits = parameter.type.bits
    is_integer = value.type == known.int_type or value.type == known.bool_type
    if parameter.float_format:
        if not is_integer and value.type != known.float_type:
            return KIND
        argument.scalar = convert(PyFloat_AsDouble(value), FLOAT64, parameter.float_format)
        excess = 0
    elif not is_integer:
        return KIND
    elif parameter.type.code == _INT:
        argument.scalar = PyLong_AsLongLong(value)
        excess = (argument.scalar ^ argument.scalar >> 63) >> (bits - 1)
    else:
        argument.scalar = PyLong_AsUnsignedLongLong(value)
        excess = argument.scalar >> bits if bits < 64 else 0
    return RANGE if excess or PyErr_Occurred() else 0


def _take_buffer(argument: Argument, parameter: Parameter, value: PyObject, known: Known) -> I32:
    if value.type == known.array_type:
        Py_IncRef(value)
        argument.array = PyArray(value)
        return _take_array(argument, parameter, True)
    if value.type == known.data_type:
        return _take_data(argument, parameter, value, known)
    data = PyObject_GetAttr(value, known.memory_name)
    problem = KIND
    if data and data.type == known.data_type:
        problem = _take_data(argument, parameter, data, known)
    Py_DecRef(data)
    return problem


def _take_data(argument: Argument, parameter: Parameter, data: PyObject, known: Known) -> I32:
    argument.array = PyArray(PyObject_GetAttr(data, known.array_name))
    if not argument.array or argument.array.head.type != known.array_type:
        return KIND
    problem = _take_array(argument, parameter, False)
    if problem:
        return problem
    mins = PyObject_GetAttr(data, known.mins_name)
    problem = _take_mins(argument.buffer, mins, known)
    Py_DecRef(mins)
    return problem


def _take_mins(buffer: HalideBuffer, mins: PyObject, known: Known) -> I32:
    if not mins or mins.type != known.tuple_type or PyTuple_Size(mins) != buffer.dimensions:
        return KIND
    for d in range(buffer.dimensions):
        item = PyTuple_GetItem(mins, d)
        if item.type != known.int_type:
            return KIND
        first = PyLong_AsLongLong(item)
        if PyErr_Occurred() or not -_INT32_MAX - 1 <= first <= _INT32_MAX - buffer.dim[d].extent:
            return TOO_LARGE
        buffer.dim[d].min = first
    return 0


def _take_array(argument: Argument, parameter: Parameter, in_numpy_order: Bool) -> I32:
    array = argument.array
    buffer = argument.buffer
    item_bytes = (parameter.type.bits + 7) >> 3
    if array.dtype != parameter.dtype:
        return DTYPE
    if array.ndim != parameter.dimensions:
        return DIMENSIONS
    if parameter.is_output and not array.flags & NPY_ARRAY_WRITEABLE:
        return READ_ONLY
    if array.data & (item_bytes - 1):
        return MISALIGNED
    buffer.host = array.data
    buffer.dimensions = array.ndim
    memcpy(buffer.type, parameter.type, size_of(HalideType))
    # NumPy leaves the strides of empty arrays and of one-element axes arbitrary, often at zero.
    is_dense = in_numpy_order and (array.flags & NPY_ARRAY_C_CONTIGUOUS) != 0
    is_empty = False
    for d in range(array.ndim):
        is_empty = is_empty or array.shape[d].value == 0
    dense_stride = 1
    for d in range(array.ndim):
        axis = array.ndim - 1 - d if in_numpy_order else d
        extent = array.shape[axis].value
        stride_bytes = array.strides[axis].value
        if is_dense or (stride_bytes == 0 and (is_empty or extent == 1)):
            stride_bytes = dense_stride * item_bytes
        if stride_bytes & (item_bytes - 1):
            return MISALIGNED
        stride = stride_bytes // item_bytes
        if extent > _INT32_MAX or (extent > 1 and not -_INT32_MAX <= stride <= _INT32_MAX):
            return TOO_LARGE
        buffer.dim[d].extent = extent
        buffer.dim[d].stride = max(min(stride, _INT32_MAX), -_INT32_MAX)
        dense_stride *= extent
    return 0
