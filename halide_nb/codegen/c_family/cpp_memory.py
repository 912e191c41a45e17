"""The C++ that loads and stores. No pointer is made for a lane that is masked."""

MEMORY = {
    "load": """\
template <class V, class T>
HALIDE_NB_INLINE V load(const T *from, int64_t at) {
    if constexpr (V::is_split) {
        return {load<typename V::Low>(from, at), load<typename V::High>(from, at + V::Low::size)};
    } else {
        typedef typename V::Native Unaligned __attribute__((aligned(1), may_alias));
        return {*reinterpret_cast<const Unaligned *>(from + at)};
    }
}""",
    "store": """\
template <class T, int N>
HALIDE_NB_INLINE void store(T *to, int64_t at, const Vec<T, N> &value) {
    if constexpr (Vec<T, N>::is_split) {
        store(to, at, value.low);
        store(to, at + low_lanes(N), value.high);
    } else {
        typedef typename Vec<T, N>::Native Unaligned __attribute__((aligned(1), may_alias));
        *reinterpret_cast<Unaligned *>(to + at) = value.lanes;
    }
}""",
    "load_strided": """\
template <class V, class T>
HALIDE_NB_INLINE V load_strided(const T *from, int64_t at, int64_t stride) {
    return generate<V>([&](int i) HALIDE_NB_INLINED { return from[at + i * stride]; });
}""",
    "store_strided": """\
template <class T, int N>
HALIDE_NB_INLINE void store_strided(T *to, int64_t at, int64_t stride, const Vec<T, N> &value) {
    for (int i = 0; i < N; i++) to[at + i * stride] = value[i];
}""",
    "load_scattered": """\
template <class V, class T, class I>
HALIDE_NB_INLINE V load_scattered(const T *from, int64_t at, const I &offsets) {
    typename I::Lane each[V::size];
    T lanes[V::size];
    store(each, 0, offsets);
    _Pragma("GCC unroll 8") for (int i = 0; i < V::size; i++) lanes[i] = from[at + each[i]];
    return load<V>(lanes, 0);
}""",
    "store_scattered": """\
template <class T, int N, class I>
HALIDE_NB_INLINE void store_scattered(T *to, int64_t at, const I &offsets, const Vec<T, N> &value) {
    for (int i = 0; i < N; i++) to[at + offsets[i]] = value[i];
}""",
    "load_pairs": """\
// The element at each offset, and the one after it.
template <class V, class T, class I>
HALIDE_NB_INLINE V load_pairs(const T *from, int64_t at, const I &offsets) {
    typedef Signed<T[2]> Pair;
    return reinterpret<V>(generate<Vec<Pair, I::size>>([&](int i) HALIDE_NB_INLINED {
        Pair pair;
        __builtin_memcpy(&pair, from + (at + offsets[i]), sizeof pair);
        return pair;
    }));
}""",
    "load_masked": """\
template <class V, class T, class M>
__attribute__((noinline))
V load_masked(const T *from, int64_t at, const M &mask) {
    if (vector_reduce_and(mask)) return load<V>(from, at);
    T lanes[V::size];
    for (int i = 0; i < V::size; i++) lanes[i] = mask[i] ? from[at + i] : T();
    return load<V>(lanes, 0);
}""",
    "store_masked": """\
template <class T, int N, class M>
__attribute__((noinline))
void store_masked(T *to, int64_t at, const M &mask, const Vec<T, N> &value) {
    if (vector_reduce_and(mask)) return store(to, at, value);
    for (int i = 0; i < N; i++) if (mask[i]) to[at + i] = value[i];
}""",
    "load_scattered_masked": """\
template <class V, class T, class I, class M>
__attribute__((noinline))
V load_scattered_masked(const T *from, int64_t at, const I &offsets, const M &mask) {
    T lanes[V::size];
    for (int i = 0; i < V::size; i++) lanes[i] = mask[i] ? from[at + offsets[i]] : T();
    return load<V>(lanes, 0);
}""",
    "store_scattered_masked": """\
template <class T, int N, class I, class M>
__attribute__((noinline))
void store_scattered_masked(T *to, int64_t at, const I &offsets, const M &mask,
                            const Vec<T, N> &value) {
    for (int i = 0; i < N; i++) if (mask[i]) to[at + offsets[i]] = value[i];
}""",
    "prefetch": """\
template <int locality = 3, class T>
HALIDE_NB_INLINE void prefetch(const T *from, int64_t at) {
    __builtin_prefetch((const void *)(uintptr_t(from) + uintptr_t(at) * sizeof(T)), 0, locality);
}""",
    "load_streaming": """\
template <class V, class T>
HALIDE_NB_INLINE V load_streaming(const T *from, int64_t at) {
    prefetch<0>(from, at);
    if constexpr (std::is_same_v<V, T>) return from[at];
    else return load<V>(from, at);
}""",
    "store_streaming": """\
// Only aligned stores of whole words can bypass the cache.
template <int N, class T, class V>
HALIDE_NB_INLINE void store_streaming(T *to, int64_t at, const V &value) {
    typedef long long Wide __attribute__((vector_size(16), may_alias));
    typedef int Word __attribute__((may_alias));
    constexpr size_t bytes = N * sizeof(T);
    typedef std::conditional_t<bytes % 16 == 0, char[16], char[4]> Piece;
    char *const first = reinterpret_cast<char *>(to + at);
    if (bytes % 4 != 0 || uintptr_t(first) % sizeof(Piece) != 0) {
        __builtin_memcpy(first, &value, bytes);
        return;
    }
    for (size_t done = 0; done < bytes; done += sizeof(Piece)) {
        union { Wide wide; Word word; } piece;
        __builtin_memcpy(&piece, reinterpret_cast<const char *>(&value) + done, sizeof(Piece));
#if defined(__clang__)
        if (sizeof(Piece) == 16) __builtin_nontemporal_store(piece.wide, (Wide *)(first + done));
        else __builtin_nontemporal_store(piece.word, (Word *)(first + done));
#elif defined(__SSE2__)
        if (sizeof(Piece) == 16) __builtin_ia32_movntdq((Wide *)(first + done), piece.wide);
        else __builtin_ia32_movnti((Word *)(first + done), piece.word);
#else
        __builtin_memcpy(first + done, &piece, sizeof(Piece));
#endif
    }
}""",
    **{
        f"atomic_{name}": f"""\
template <class T, class U>
HALIDE_NB_INLINE void atomic_{name}(T *to, int64_t at, U operand) {{
    __atomic_fetch_{name}(to + at, T(operand), __ATOMIC_RELAXED);
}}"""
        for name in ("add", "sub", "and", "or")
    },
    "atomic_load": """\
template <class T>
HALIDE_NB_INLINE T atomic_load(T *from, int64_t at) {
    T value;
    __atomic_load(from + at, &value, __ATOMIC_RELAXED);
    return value;
}""",
    "atomic_swap": """\
template <class T>
HALIDE_NB_INLINE bool atomic_swap(T *to, int64_t at, T old, T value) {
    constexpr int order = __ATOMIC_RELAXED;
    return __atomic_compare_exchange(to + at, &old, &value, true, order, order);
}""",
}
"""By name, each after those that it uses."""
