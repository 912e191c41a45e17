"""The C++ for operators on scalars, and for calls to Halide's runtime."""

from halide_nb.lowering.tracing import Event

_FUNCTION = "template <class T>\nHALIDE_NB_INLINE T"
# In the default rounding mode, rint rounds ties to even.
_MATH = {"abs": "fabs", "round": "rint"} | {it: it for it in ("sqrt", "floor", "ceil", "trunc")}
_BITS = "std::make_unsigned_t<T>(a)"


def _on_floats(name: str, builtin: str, parameters: str = "a") -> str:
    typed = ", ".join(f"T {parameter}" for parameter in parameters)
    operands = ", ".join(parameters)
    return f"""\
{_FUNCTION} {name}({typed}) {{
    if constexpr (sizeof(T) == 4) return __builtin_{builtin}f({operands});
    else return __builtin_{builtin}({operands});
}}"""


SCALARS = {
    "handle": "using handle = const void *;",
    **{
        name: "// A NaN gives the second operand.\n"
        f"{_FUNCTION} {name}(T a, std::common_type_t<T> b) {{ return a {symbol} b ? a : b; }}"
        for name, symbol in (("min", "<"), ("max", ">"))
    },
    **{name: _on_floats(name, builtin) for name, builtin in _MATH.items()},
    "fma": _on_floats("fma", "fma", "abc"),
    "popcount": f"{_FUNCTION} popcount(T a) {{ return T(__builtin_popcountll({_BITS})); }}",
    "count_leading_zeros": f"""\
{_FUNCTION} count_leading_zeros(T a) {{
    return T((a ? __builtin_clzll({_BITS}) : 64) - 64 + 8 * int(sizeof(T)));
}}""",
    "count_trailing_zeros": f"""\
{_FUNCTION} count_trailing_zeros(T a) {{
    return T(a ? __builtin_ctzll({_BITS}) : 8 * int(sizeof(T)));
}}""",
    "reinterpret": """\
template <class To, class T>
HALIDE_NB_INLINE To reinterpret(T a) { return __builtin_bit_cast(To, a); }""",
    "rounded": f"""\
// Keeps a product from being fused with a sum.
{_FUNCTION} rounded(T a) {{
#if defined(__SSE2__)
    if constexpr (std::is_floating_point_v<T> || sizeof(T) >= 16) __asm__("" : "+v"(a)); else
#elif defined(__aarch64__)
    if constexpr (std::is_floating_point_v<T> || sizeof(T) >= 8) __asm__("" : "+w"(a)); else
#endif
    __asm__("" : "+m"(a));
    return a;
}}""",
}
"""By name."""

_DELIVER = """\
    va_list values, again;
    va_start(values, pattern);
    va_copy(again, values);
    const size_t size = size_t(__builtin_vsnprintf(nullptr, 0, pattern, values)) + 1;
    char *const message = static_cast<char *>(__builtin_alloca(size));
    __builtin_vsnprintf(message, size, pattern, again);
    va_end(again);
    va_end(values);"""

RUNTIME = {
    "HALIDE_NB_SYMBOL": """\
// A function is declared under a name of its own, so that no header can disagree about its type.
#define HALIDE_NB_QUOTE(text) #text
#define HALIDE_NB_PREFIXED(prefix, name) __asm__(HALIDE_NB_QUOTE(prefix) name)
#define HALIDE_NB_SYMBOL(name) HALIDE_NB_PREFIXED(__USER_LABEL_PREFIX__, name)""",
    "identity": """\
// An address that is never freed. That of a static may be reused once its library is unloaded.
void *identity(void **token) {
    if (!__atomic_load_n(token, __ATOMIC_RELAXED)) {
        void *fresh = __builtin_malloc(1);
        if (!__sync_bool_compare_and_swap(token, nullptr, fresh)) __builtin_free(fresh);
    }
    return __atomic_load_n(token, __ATOMIC_RELAXED);
}""",
    "format": """\
void format(char *to, size_t size, const char *pattern, ...) {
    va_list values;
    va_start(values, pattern);
    __builtin_vsnprintf(to, size, pattern, values);
    va_end(values);
}""",
    "print": f"""\
extern "C" void halide_print(void *context, const char *message);
void print(void *context, const char *pattern, ...) {{
{_DELIVER}
    halide_print(context, message);
}}""",
    "fail": f"""\
extern "C" void halide_error(void *context, const char *message);
__attribute__((cold)) int fail(int code, void *context, const char *pattern, ...) {{
{_DELIVER}
    halide_error(context, message);
    return code;
}}""",
    "bytes_of": """\
// In floating point, which cannot overflow.
template <class T, class... Extents>
HALIDE_NB_INLINE double bytes_of(Extents... extents) {
    return (double(sizeof(T)) * ... * double(extents > 0 ? extents : 0));
}""",
    "Heap": """\
extern "C" void *halide_malloc(void *context, size_t size);
extern "C" void halide_free(void *context, void *block);
// Frees its block on every way out.
struct Heap {
    void *context;
    void *block = nullptr;
    void *allocate(double bytes) {
        // A handler may answer a request for nothing with null, which would look like a failure.
        return block = halide_malloc(context, bytes < 1 ? 1 : size_t(bytes));
    }
    void release() {
        if (block) halide_free(context, block);
        block = nullptr;
    }
    ~Heap() { release(); }
};""",
    "Task": "typedef int (*Task)(void *context, int index, uint8_t *closure);",
    "parallel_for": """\
extern "C" int halide_do_par_for(void *context, Task task, int min, int size, uint8_t *closure);
template <class F>
int parallel_for(void *context, int64_t first, int64_t last, const F &body) {
    // Tasks count from zero, since an int might not hold the first coordinate.
    struct Loop { int64_t first; const F &body; } loop{first, body};
    const Task task = [](void *context, int index, uint8_t *closure) {
        const Loop *loop = (Loop *)closure;
        return loop->body(context, loop->first + index);
    };
    if (last < first) return 0;
    return halide_do_par_for(context, task, 0, int(last - first + 1), (uint8_t *)&loop);
}""",
    "concurrently": """\
// Halide's own runtime lacks the halide_nb functions. Link halide_nb's after it.
extern "C" int halide_nb_fork(void *context, Task first, Task second, void *closure);
template <class F, class G>
int concurrently(void *context, const F &first, const G &second) {
    struct Both { const F &first; const G &second; } both{first, second};
    return halide_nb_fork(
        context,
        [](void *context, int, uint8_t *both) { return ((Both *)both)->first(context); },
        [](void *context, int, uint8_t *both) { return ((Both *)both)->second(context); },
        &both);
}""",
    "closing": """\
extern "C" void halide_nb_semaphore_close(void *semaphore);
// A task that fails frees the one that waits for it.
template <class... Semaphores>
int closing(int status, Semaphores... semaphores) {
    if (status != 0) (halide_nb_semaphore_close(semaphores), ...);
    return status;
}""",
    "Exclusive": """\
struct Exclusive {
    static inline bool is_held = false;
    Exclusive() { while (__atomic_test_and_set(&is_held, __ATOMIC_ACQUIRE)) {} }
    ~Exclusive() { __atomic_clear(&is_held, __ATOMIC_RELEASE); }
};""",
    "describe": """\
halide_buffer_t describe(void *host, uint32_t type, int dimensions, halide_dimension_t *dim) {
    halide_buffer_t buffer = {};
    buffer.host = static_cast<uint8_t *>(host);
    buffer.type = __builtin_bit_cast(halide_type_t, type);
    buffer.dimensions = dimensions;
    buffer.dim = dim;
    return buffer;
}""",
    "set_dimension": """\
void set_dimension(halide_dimension_t &dim, int64_t least, int64_t extent, int64_t stride) {
    dim.min = int32_t(least);
    dim.extent = int32_t(extent);
    dim.stride = int32_t(stride);
    dim.flags = 0;
}""",
    "trace": f"""\
extern "C" int32_t record_event(void *context, const void *event) HALIDE_NB_SYMBOL("halide_trace");
template <class V, class... Coordinates>
int32_t trace(void *context, int32_t event, const char *func, const void *tag, int32_t component,
              int32_t parent, uint32_t type, const V &value, const Coordinates &...at) {{
    const int32_t lanes = int32_t(type >> 16), count = lanes * int32_t(sizeof...(at));
    int32_t coordinates[(1 + ... + (sizeof at / 4))], *next = coordinates;
    ((__builtin_memcpy(next, &at, 4 * size_t(lanes)), next += lanes), ...);
    const struct {{
        const void *func, *value, *coordinates, *tag;
        uint32_t type;
        int32_t event, parent, component, count;
    }} record = {{func, event <= {Event.STORE:d} ? &value : nullptr, next - count, tag,
                 type, event, parent, component, count}};
    return record_event(context, &record);
}}""",
}
"""By name, each after those that it uses."""
