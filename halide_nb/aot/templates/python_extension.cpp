// A CPython module with one function, $name. Compile it as C++17, and link it with the library.
//
// For a module of several pipelines, define HALIDE_PYTHON_EXTENSION_MODULE_NAME for one of their
// files and HALIDE_PYTHON_EXTENSION_OMIT_MODULE_DEFINITION for the others.
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <cstring>
#include <vector>

$header
$errors
#ifdef __GNUC__
#pragma GCC visibility push(hidden)
#endif
namespace halide_nb {
inline std::vector<PyMethodDef> &methods() {
    static std::vector<PyMethodDef> all;
    return all;
}
}  // namespace halide_nb
#ifdef __GNUC__
#pragma GCC visibility pop
#endif

namespace halide_nb {
namespace {

// One argument of a call. Its methods return false once they have raised an exception.
class Slot {
public:
    ~Slot() {
        if (view.obj) PyBuffer_Release(&view);
    }

    bool take(const halide_filter_argument_t &argument, PyObject *value) {
        name = argument.name;
        if (argument.kind != halide_argument_kind_input_scalar) {
            return take_buffer(value, argument.kind == halide_argument_kind_output_buffer);
        }
        if (argument.type.code == halide_type_handle && value == Py_None) return true;
        if (argument.type.code == halide_type_float || argument.type.code == halide_type_bfloat) {
            return take_float(value, argument.type);
        }
        return take_integer(value, argument.type);
    }

    void *address() {
        return view.obj ? (void *)&buffer : (void *)&scalar;
    }

    halide_buffer_t buffer = {};

private:
    bool refuse(PyObject *exception, const char *problem) {
        PyErr_Format(exception, "The argument %s %s.", name, problem);
        return false;
    }

    bool take_float(PyObject *value, halide_type_t type) {
        const double wide = PyFloat_AsDouble(value);
        if (PyErr_Occurred()) return refuse(PyExc_TypeError, "must be a number");
        const float single = (float)wide;
        if (type.bits == 64) {
            std::memcpy(&scalar, &wide, sizeof wide);
        } else if (type.bits == 32 || type.code == halide_type_bfloat) {
            std::memcpy(&scalar, &single, sizeof single);
        } else {
#if PY_VERSION_HEX >= 0x030B0000
            return PyFloat_Pack2(wide, (char *)&scalar, 1) == 0;
#else
            return _PyFloat_Pack2(wide, (unsigned char *)&scalar, 1) == 0;
#endif
        }
        if (type.code == halide_type_bfloat) {  // Round to nearest, and a tie to even.
            scalar = single != single ? 0x7fc0 : (scalar + 0x7fff + (scalar >> 16 & 1)) >> 16;
        }
        return true;
    }

    bool take_integer(PyObject *value, halide_type_t type) {
        const bool is_numpy_bool = std::strncmp(Py_TYPE(value)->tp_name, "numpy.bool", 10) == 0;
        PyObject *whole = is_numpy_bool ? PyNumber_Long(value) : PyNumber_Index(value);
        if (!whole) return refuse(PyExc_TypeError, "must be an integer");
        const bool is_signed = type.code == halide_type_int;
        scalar = is_signed ? (uint64_t)PyLong_AsLongLong(whole) : PyLong_AsUnsignedLongLong(whole);
        Py_DECREF(whole);
        const uint64_t from_lowest = scalar + (is_signed ? uint64_t(1) << (type.bits - 1) : 0);
        if (PyErr_Occurred() || from_lowest >> (type.bits - 1) > 1) {
            return refuse(PyExc_OverflowError, "is outside the range of its type");
        }
        return true;
    }

    // The last axis is dimension 0. The pipeline itself checks the type and the dimensions.
    bool take_buffer(PyObject *value, bool is_output) {
        if (PyObject_GetBuffer(value, &view, PyBUF_RECORDS_RO) != 0) {
            return refuse(PyExc_TypeError, "must support the buffer protocol");
        }
        if (is_output && view.readonly) return refuse(PyExc_ValueError, "is read-only");
        const char *format = view.format ? view.format + std::strspn(view.format, "@=<") : "B";
        const auto is_among = [&](const char *letters) {
            return format[0] && !format[1] && std::strchr(letters, format[0]);
        };
        if (!is_among("?bhilqnBHILQNefd")) {
            return refuse(PyExc_ValueError, "must hold numbers in this machine's byte order");
        }
        buffer.type.code = is_among("efd")      ? halide_type_float
                           : is_among("bhilqn") ? halide_type_int
                                                : halide_type_uint;
        buffer.type.bits = is_among("?") ? 1 : (uint8_t)(8 * view.itemsize);
        buffer.type.lanes = 1;
        Py_ssize_t misalignment = (uintptr_t)view.buf % view.itemsize, dense = view.itemsize;
        for (int axis = view.ndim - 1; axis >= 0; dense *= view.shape[axis--]) {
            const Py_ssize_t bytes = view.strides ? view.strides[axis] : dense;
            const Py_ssize_t extent = view.shape[axis], stride = bytes / view.itemsize;
            if (extent != (int32_t)extent || stride != (int32_t)stride) {
                return refuse(PyExc_ValueError, "has an extent or a stride beyond 32 bits");
            }
            misalignment |= extent > 1 ? bytes % view.itemsize : 0;
            dimensions.push_back({0, (int32_t)extent, (int32_t)stride, 0});
        }
        if (misalignment) return refuse(PyExc_ValueError, "has elements that are not aligned");
        // An empty array may have no address, which would make the call a bounds query.
        buffer.host = (uint8_t *)(view.buf ? view.buf : &scalar);
        buffer.dimensions = view.ndim;
        buffer.dim = dimensions.data();
        return true;
    }

    const char *name = nullptr;
    uint64_t scalar = 0;
    Py_buffer view = {};
    std::vector<halide_dimension_t> dimensions;
};

PyObject *call(PyObject *, PyObject *positional, PyObject *named) {
    static const char *const keywords[] = {$keywords};
    const halide_filter_metadata_t *metadata = ::${qualified_name}_metadata();
    const Py_ssize_t count = sizeof keywords / sizeof *keywords, given = PyTuple_Size(positional);
    const Py_ssize_t hidden = metadata->num_arguments - count;  // a user context, which is null
    if (given + (named ? PyDict_Size(named) : 0) != count) {
        return PyErr_Format(PyExc_TypeError, "$name takes %zd arguments: $parameters.", count);
    }
    std::vector<Slot> slots(metadata->num_arguments);
    for (Py_ssize_t index = 0; index < count; index++) {
        PyObject *value = index < given ? PyTuple_GetItem(positional, index)
                                        : PyDict_GetItemString(named, keywords[index]);
        if (!value) return PyErr_Format(PyExc_TypeError, "$name needs %s.", keywords[index]);
        if (!slots[hidden + index].take(metadata->arguments[hidden + index], value)) return nullptr;
    }
    std::vector<void *> argv;
    std::vector<halide_buffer_t *> buffers;
    for (Slot &slot : slots) {
        argv.push_back(slot.address());
        buffers.push_back(&slot.buffer);
    }
    PyThreadState *thread = PyEval_SaveThread();
    const std::string error =
        Errors::of([&] { return ::${qualified_name}_argv(argv.data()); }, buffers);
    PyEval_RestoreThread(thread);
    if (!error.empty()) return PyErr_Format(PyExc_RuntimeError, "%s", error.c_str());
    Py_RETURN_NONE;
}

struct Registration {
    Registration() {
        methods().push_back({"$name", (PyCFunction)(void (*)())call, METH_VARARGS | METH_KEYWORDS,
                             "$name($parameters)\n--\n\nRun the pipeline, which fills its outputs."});
    }
} registration;

}  // namespace
}  // namespace halide_nb

#ifndef HALIDE_PYTHON_EXTENSION_OMIT_MODULE_DEFINITION
#ifndef HALIDE_PYTHON_EXTENSION_MODULE_NAME
#define HALIDE_PYTHON_EXTENSION_MODULE_NAME $name
#endif
#define HALIDE_NB_QUOTE(name) #name
#define HALIDE_NB_JOIN(first, second) first##second
#define HALIDE_NB_MODULE(name)                                                                  \
    PyMODINIT_FUNC HALIDE_NB_JOIN(PyInit_, name)() {                                            \
        static PyModuleDef module = {PyModuleDef_HEAD_INIT, HALIDE_NB_QUOTE(name), nullptr, -1, \
                                     nullptr, nullptr, nullptr, nullptr, nullptr};              \
        if (!module.m_methods) halide_nb::methods().push_back({nullptr, nullptr, 0, nullptr});  \
        module.m_methods = halide_nb::methods().data();                                         \
        return PyModule_Create(&module);                                                        \
    }
HALIDE_NB_MODULE(HALIDE_PYTHON_EXTENSION_MODULE_NAME)
#endif
