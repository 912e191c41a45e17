# mypy: disable-error-code="empty-body"
# ruff: noqa: N802
"""The parts of Python's and NumPy's stable C interfaces that `entry.py` uses."""

from typing import Annotated

from halide_nb.runtime.native.dialect import I32, I64, DoubleBits, Inline, Ptr, Struct
from halide_nb.runtime.native.libc import Word

METH_FASTCALL = 0x80
NPY_ARRAY_C_CONTIGUOUS, NPY_ARRAY_WRITEABLE = 0x1, 0x400


class PyObject(Struct):
    private: Annotated[Word, Inline(object.__basicsize__ // 8 - 1)]
    type: Ptr


class PyArray(Struct):
    head: Annotated[PyObject, Inline()]
    data: Ptr
    ndim: I32
    shape: Word
    strides: Word
    base: Ptr
    dtype: Ptr
    flags: I32


class PyMethodDef(Struct):
    name: Ptr
    function: Ptr
    flags: I32
    doc: Ptr


def Py_IncRef(value: Ptr) -> None: ...
def Py_DecRef(value: Ptr) -> None: ...
def Py_BuildValue(format: Ptr, *arguments: int) -> Ptr: ...
def PyObject_GetAttr(value: Ptr, name: Ptr) -> PyObject: ...
def PyErr_Occurred() -> Ptr: ...
def PyErr_Clear() -> None: ...
def PyLong_AsLongLong(value: Ptr) -> I64: ...
def PyLong_AsUnsignedLongLong(value: Ptr) -> I64: ...
def PyFloat_AsDouble(value: Ptr) -> DoubleBits: ...
def PyByteArray_AsString(value: Ptr) -> Ptr: ...
def PyBytes_FromStringAndSize(data: Ptr, size: I64) -> Ptr: ...
def PyTuple_Size(value: Ptr) -> I64: ...
def PyTuple_GetItem(value: Ptr, index: I64) -> PyObject: ...
def PyEval_SaveThread() -> Ptr: ...
def PyEval_RestoreThread(state: Ptr) -> None: ...
