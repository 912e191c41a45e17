"""The C++ that gives vectors of any length, on the vector extensions of GCC and Clang.

GCC computes a comparison, a conversion or a shuffle lane by lane if the vector is wider than a
register. So a `Vec` is either one that fits, or else two shorter ones.
"""

_VEC = """\
#if defined(__AVX512BW__)
constexpr size_t register_bytes = 64;
#elif defined(__AVX2__)
constexpr size_t register_bytes = 32;
#else
constexpr size_t register_bytes = 16;
#endif

constexpr int low_lanes(int lanes) { return lanes <= 2 ? 1 : 2 * low_lanes((lanes + 1) / 2); }

// N lanes of T: one register, or else two shorter vectors.
template <class T, int N,
          bool = (N * sizeof(T) > register_bytes || (N > 1 && N != 2 * low_lanes(N)))>
struct Vec {
    static constexpr bool is_split = false;
    static constexpr int size = N;
    typedef T Lane;
    typedef T Native __attribute__((vector_size(N * sizeof(T))));
    Native lanes;
    HALIDE_NB_INLINE T operator[](int i) const { return lanes[i]; }
};
template <class T, int N>
struct Vec<T, N, true> {
    static constexpr bool is_split = true;
    static constexpr int size = N;
    typedef T Lane;
    typedef Vec<T, low_lanes(N)> Low;
    typedef Vec<T, N - Low::size> High;
    Low low;
    High high;
    HALIDE_NB_INLINE T operator[](int i) const {
        return i < Low::size ? low[i] : high[i - Low::size];
    }
};"""

_FUNCTION = "template <class T, int N>\nHALIDE_NB_INLINE"
_BOTH = "const Vec<T, N> &a, const Vec<T, N> &b"
_MASK = "Vec<Signed<T>, N>"


def _lanewise(heading: str, each_half: str, whole: str) -> str:
    low, high = (each_half.replace("@", half) for half in ("low", "high"))
    return f"""\
{_FUNCTION} {heading} {{
    if constexpr (Vec<T, N>::is_split) return {{{low}, {high}}};
    else return {{{whole}}};
}}"""


def _operator(symbol: str) -> str:
    result, whole = "Vec<T, N>", f"a.lanes {symbol} b.lanes"
    if symbol in ("+", "-", "*", "<<"):
        whole = f"(typename {result}::Native)(wrapping(a) {symbol} wrapping(b))"
    elif symbol in ("==", "!=", "<", "<="):
        result, whole = _MASK, f"(typename {_MASK}::Native)({whole})"
    return _lanewise(f"{result} operator{symbol}({_BOTH})", f"a.@ {symbol} b.@", whole)


def _with_scalar(name: str, use: str) -> str:
    heading = f"auto {name}(const Vec<T, N> &a, typename Vec<T, N>::Lane b)"
    return f"{_FUNCTION} {heading} {{ return {use.format('broadcast<Vec<T, N>>(b)')}; }}"


def _reduction(name: str, combined: str) -> str:
    return f"""\
{_FUNCTION} T vector_reduce_{name}(const Vec<T, N> &a) {{
    if constexpr (N == 1) {{
        return a[0];
    }} else if constexpr (2 * low_lanes(N) == N) {{
        return vector_reduce_{name}({combined.format("low_half(a)", "high_half(a)")});
    }} else {{
        const Vec<T, 1> low{{{{vector_reduce_{name}(a.low)}}}};
        const Vec<T, 1> high{{{{vector_reduce_{name}(a.high)}}}};
        return ({combined.format("low", "high")})[0];
    }}
}}"""


def _instruction(name: str, x86: str, arm: str) -> str:
    """Compilers vectorize these only under options that give up errno and exceptions."""
    return f"""\
{_FUNCTION} Vec<T, N> {name}(const Vec<T, N> &a) {{
    if constexpr (Vec<T, N>::is_split) {{
        return {{{name}(a.low), {name}(a.high)}};
#if defined(__AVX__) || defined(__aarch64__)
    }} else if constexpr (sizeof a >= 16) {{
        typename Vec<T, N>::Native lanes = a.lanes;
#if defined(__AVX__)
        if constexpr (sizeof(T) == 4) __asm__({x86.replace("@", "s")} : "+v"(lanes));
        else __asm__({x86.replace("@", "d")} : "+v"(lanes));
#else
        if constexpr (sizeof(T) == 4) __asm__("{arm} %0.4s, %0.4s" : "+w"(lanes));
        else __asm__("{arm} %0.2d, %0.2d" : "+w"(lanes));
#endif
        return {{lanes}};
#endif
    }} else {{
        return generate<Vec<T, N>>([&](int i) HALIDE_NB_INLINED {{ return {name}(a[i]); }});
    }}
}}"""


# The x86 instruction's mode, and the letter that ends ARM's.
_ROUNDINGS = {"round": (8, "n"), "floor": (9, "m"), "ceil": (10, "p"), "trunc": (11, "z")}
_SYMBOLS = ("+", "-", "*", "/", "&", "|", "^", "<<", ">>", "==", "!=", "<", "<=")
REDUCTION_OPERATORS = {"add": "+", "mul": "*", "and": "&", "or": "|"}

VECTORS = {
    "Vec": _VEC,
    "Signed": """\
template <class T>
using Signed = std::conditional_t<sizeof(T) == 1, int8_t,
               std::conditional_t<sizeof(T) == 2, int16_t,
               std::conditional_t<sizeof(T) == 4, int32_t, int64_t>>>;""",
    "wrapping": """\
template <class T, int N>
HALIDE_NB_INLINE auto wrapping(const Vec<T, N> &a) {
    if constexpr (std::is_floating_point_v<T>) return a.lanes;
    else return (typename Vec<std::make_unsigned_t<T>, N>::Native)a.lanes;
}""",
    "Indices": "template <int... I>\nusing Indices = std::integer_sequence<int, I...>;",
    "up_to": "template <int N>\nconstexpr std::make_integer_sequence<int, N> up_to{};",
    "generate": """\
template <class V, int First, class F, int... I>
HALIDE_NB_INLINE V generate(const F &lane, Indices<I...>) {
    return {typename V::Native{static_cast<typename V::Lane>(lane(First + I))...}};
}
template <class V, int First = 0, class F>
HALIDE_NB_INLINE V generate(const F &lane) {
    if constexpr (V::is_split) {
        return {generate<typename V::Low, First>(lane),
                generate<typename V::High, First + V::Low::size>(lane)};
    } else {
        return generate<V, First>(lane, up_to<V::size>);
    }
}""",
    "each_lane": """\
template <class V, auto function, class... A>
HALIDE_NB_INLINE V each_lane(const A &...a) {
    return generate<V>([&](int i) HALIDE_NB_INLINED { return function(a[i]...); });
}""",
    "vector_of": """\
template <class V, class... A>
HALIDE_NB_INLINE V vector_of(A... a) {
    const typename V::Lane lanes[] = {static_cast<typename V::Lane>(a)...};
    return generate<V>([&](int i) HALIDE_NB_INLINED { return lanes[i]; });
}""",
    "broadcast": """\
template <class V>
HALIDE_NB_INLINE V broadcast(typename V::Lane a) {
    if constexpr (!V::is_split) return {a - typename V::Native{}};
    else return {broadcast<typename V::Low>(a), broadcast<typename V::High>(a)};
}""",
    **{f"operator{symbol}": _operator(symbol) for symbol in _SYMBOLS},
    "operator~": _lanewise("Vec<T, N> operator~(const Vec<T, N> &a)", "~a.@", "~a.lanes"),
    **{
        f"vector {name}": _lanewise(
            f"Vec<T, N> {name}({_BOTH})",
            f"{name}(a.@, b.@)",
            f"a.lanes {symbol} b.lanes ? a.lanes : b.lanes",
        )
        for name, symbol in (("min", "<"), ("max", ">"))
    },
    **{f"operator{s} scalar": _with_scalar(f"operator{s}", f"a {s} {{}}") for s in _SYMBOLS},
    **{f"vector {name} scalar": _with_scalar(name, f"{name}(a, {{}})") for name in ("min", "max")},
    "select": _lanewise(
        f"Vec<T, N> select(const {_MASK} &mask, {_BOTH})",
        "select(mask.@, a.@, b.@)",
        "mask.lanes ? a.lanes : b.lanes",
    ),
    "ramp": """\
template <class V>
HALIDE_NB_INLINE V ramp(typename V::Lane base, typename V::Lane stride) {
    const V lane = generate<V>([](int i) HALIDE_NB_INLINED { return i; });
    return broadcast<V>(base) + lane * broadcast<V>(stride);
}""",
    "rearranged": """\
template <int First, class A, int... I>
HALIDE_NB_INLINE auto rearranged(const A &a, const A &b, Indices<I...>) {
    return __builtin_shufflevector(a.lanes, b.lanes, (First + I)...);
}""",
    **{
        f"{half}_half": f"""\
{_FUNCTION} auto {half}_half(const Vec<T, N> &a) {{
    if constexpr (Vec<T, N>::is_split) return a.{half};
    else return Vec<T, N / 2>{{rearranged<{first}>(a, a, up_to<N / 2>)}};
}}"""
        for half, first in (("low", "0"), ("high", "N / 2"))
    },
    "convert": """\
template <class V, class T, int N>
HALIDE_NB_INLINE V convert(const Vec<T, N> &a) {
    typedef typename V::Lane To;
    if constexpr (V::is_split) {
        return {convert<typename V::Low>(low_half(a)), convert<typename V::High>(high_half(a))};
    } else if constexpr (std::is_integral_v<T> && sizeof(T) > 2 * sizeof(To)) {
        typedef std::conditional_t<sizeof(T) == 8, uint32_t, uint16_t> Between;
        return convert<V>(convert<Vec<Between, N>>(a));
    } else if constexpr (Vec<T, N>::is_split) {
        typedef Vec<To, N / 2> Half;
        return {rearranged<0>(convert<Half>(a.low), convert<Half>(a.high), up_to<N>)};
#if defined(__SSE4_1__) && !defined(__clang__)
    } else if constexpr (sizeof(To) > sizeof(T) && sizeof a >= 8) {
        // GCC widens in one instruction only in this form, and if it cannot see the lanes' source.
        typename Vec<T, N>::Native lanes = a.lanes;
        __asm__("" : "+v"(lanes));
        return generate<V>([&](int i) HALIDE_NB_INLINED { return lanes[i]; });
#endif
    } else if constexpr (std::is_integral_v<T> && sizeof(To) > 2 * sizeof(T)) {
        return convert<V>(convert<Vec<Signed<T[2]>, N>>(a));
    } else {
        return {__builtin_convertvector(a.lanes, typename V::Native)};
    }
}""",
    "vector reinterpret": """\
template <class V, class T, int N>
HALIDE_NB_INLINE V reinterpret(const Vec<T, N> &a) {
    if constexpr (V::is_split) {
        return {reinterpret<typename V::Low>(a.low), reinterpret<typename V::High>(a.high)};
    } else {
        return {(typename V::Native)a.lanes};
    }
}""",
    "vector abs": _lanewise(
        "Vec<T, N> abs(const Vec<T, N> &a)",
        "abs(a.@)",
        f"(typename Vec<T, N>::Native)((typename {_MASK}::Native)a.lanes & "
        "Signed<T>(sizeof(T) == 4 ? INT32_MAX : INT64_MAX))",
    ),
    "vector sqrt": _instruction("sqrt", '"vsqrtp@ %0, %0"', "fsqrt"),
    "HALIDE_NB_ROUND": """\
#if defined(__AVX512VL__)
#define HALIDE_NB_ROUND "vrndscale"
#else
#define HALIDE_NB_ROUND "vround"
#endif""",
    **{
        f"vector {name}": _instruction(name, f'HALIDE_NB_ROUND "p@ ${mode}, %0, %0"', f"frint{arm}")
        for name, (mode, arm) in _ROUNDINGS.items()
    },
    "vector rounded": _lanewise(
        "Vec<T, N> rounded(const Vec<T, N> &a)", "rounded(a.@)", "rounded(a.lanes)"
    ),
    **{
        f"vector_reduce_{name}": _reduction(name, f"{{}} {symbol} {{}}")
        for name, symbol in REDUCTION_OPERATORS.items()
    },
    **{f"vector_reduce_{name}": _reduction(name, name + "({}, {})") for name in ("min", "max")},
    "shuffle": """\
template <class A, class B>
struct Joined {
    static constexpr bool is_split = true;
    static constexpr int size = A::size + B::size;
    typedef A Low;
    typedef B High;
    A low;
    B high;
};
template <class A, class... Rest>
HALIDE_NB_INLINE auto joined(const A &a, const Rest &...rest) {
    if constexpr (sizeof...(Rest) == 0) return a;
    else return Joined<A, decltype(joined(rest...))>{a, joined(rest...)};
}
// One register with lanes L of a. Those that are not in a are left to chance.
template <int... L, class A, int... I>
HALIDE_NB_INLINE auto picked(const A &a, Indices<I...> all) {
    if constexpr (!A::is_split) {
        return __builtin_shufflevector(a.lanes, a.lanes, (0 <= L && L < A::size ? L : -1)...);
    } else {
        constexpr int middle = A::Low::size;
        if constexpr (!((middle <= L && L < A::size) || ...)) {
            return picked<L...>(a.low, all);
        } else if constexpr (!((0 <= L && L < middle) || ...)) {
            return picked<(L - middle)...>(a.high, all);
        } else if constexpr (!A::Low::is_split && 2 * middle == A::size) {
            return __builtin_shufflevector(a.low.lanes, a.high.lanes,
                                           (0 <= L && L < A::size ? L : -1)...);
        } else {
            return __builtin_shufflevector(picked<L...>(a.low, all),
                                           picked<(L - middle)...>(a.high, all),
                                           (L < middle ? I : I + int(sizeof...(I)))...);
        }
    }
}
template <int... L>
constexpr int lane_order[] = {L...};
template <class V, const int *order, int First, class A, int... I>
HALIDE_NB_INLINE V shuffled(const A &a, Indices<I...> all) {
    if constexpr (V::is_split) {
        constexpr int middle = V::Low::size;
        return {shuffled<typename V::Low, order, First>(a, up_to<middle>),
                shuffled<typename V::High, order, First + middle>(a, up_to<V::size - middle>)};
    } else {
        return {picked<order[First + I]...>(a, all)};
    }
}
// Lanes L of the operands, laid end to end.
template <int... L, class A, class... Rest>
HALIDE_NB_INLINE auto shuffle(const A &a, const Rest &...rest) {
    return shuffled<Vec<typename A::Lane, sizeof...(L)>, lane_order<L...>, 0>(
        joined(a, rest...), up_to<sizeof...(L)>);
}""",
}
"""By name, each after those that it uses."""
