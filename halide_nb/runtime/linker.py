"""Link a compiled pipeline into this process."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from halide_nb.runtime.library import device_symbols, runtime_symbols
from halide_nb.runtime.loader import Library, load_object
from halide_nb.target import DeviceAPI

__all__ = ["Library", "link"]


def link(
    object: bytes,
    imports: Mapping[str, int],
    exports: Sequence[str],
    api: DeviceAPI = DeviceAPI.Host,
) -> Library:
    """Load an object file and look up `exports` in it.

    Its undefined symbols come from `imports`, then from the native runtime for `api`, then from the
    libraries that the process has loaded, libc and libm among them. One that is nowhere is a
    HalideError. The Library does not keep alive whatever the addresses in `imports` point to.
    """
    symbols = runtime_symbols() if api is DeviceAPI.Host else device_symbols(api)
    used = {name: at for name, at in symbols.items() if name.encode() in object}
    return load_object(object, {**used, **imports}, exports)
