"""The identifiers that a C++ Generator cannot declare."""

import re

_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await
    co_return co_yield compl concept const const_cast consteval constexpr constinit continue
    decltype default delete do double dynamic_cast else enum explicit export extern false float for
    friend goto if inline int long mutable namespace new noexcept not not_eq nullptr operator or
    or_eq private protected public register reinterpret_cast requires restrict return short signed
    sizeof static static_assert static_cast struct switch template this thread_local throw true try
    typedef typeid typename typeof union unsigned using virtual void volatile while xor xor_eq
"""
_GENERATOR_NAMES = """
    Buffer Expr Func Input Output RDom RVar Stage Var add_requirement apply autoscheduler configure
    create generate natural_vector_size schedule target
"""
# Those of the compiler, of the C library, and of <windows.h>, that follow no pattern below.
_MACROS = """
    BUFSIZ CSIGNAL DEBUG DOMAIN FALSE IN INFINITY MAXFLOAT NAN NDEBUG NFDBITS NULL OUT TRUE alloca
    assert assert_perror errno i386 issubnormal linux math_errhandling offsetof sched_priority
    stderr stdin stdout strdupa strndupa unix WCONTINUED WEOF WEXITED WEXITSTATUS WNOHANG WNOWAIT
    WSTOPPED WSTOPSIG WTERMSIG WUNTRACED
"""
_PATTERNS = (
    r"[A-Z][A-Z0-9]+_\w*",  # INT_MAX, SYS_read
    r"[LMP]_\w+",  # M_PI
    r"E[A-Z0-9]{2,}|(SIG|SNAN|WIF)[A-Z0-9]*|(PRI|SCN)[a-zX]\w*",
    r"hto[bl]e\d+|[bl]e\d+toh|(pthread|halide)_\w+|Halide\w*Extern_\d",
    r"(u?int|b?float|char)\d+_t|wchar_t",
)
_RESERVED = re.compile("|".join((*f"{_KEYWORDS}{_GENERATOR_NAMES}{_MACROS}".split(), *_PATTERNS)))


def is_reserved(identifier: str) -> bool:
    """A name that ends in an underscore never is."""
    return not identifier.endswith("_") and _RESERVED.fullmatch(identifier) is not None
