"""Link a compiled pipeline into this process."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from halide_nb.runtime.library import runtime_symbols
from halide_nb.runtime.loader import Library, load_object

__all__ = ["Library", "link"]


def link(object: bytes, imports: Mapping[str, int], exports: Sequence[str]) -> Library:
    """Load an object file and look up `exports` in it.

    Its undefined symbols come from `imports`, then from the native runtime, then from the libraries
    that the process has loaded, libc and libm among them. One that is nowhere is a HalideError.
    The Library does not keep alive whatever the addresses in `imports` point to.
    """
    used = {name: at for name, at in runtime_symbols().items() if name.encode() in object}
    return load_object(object, {**used, **imports}, exports)
