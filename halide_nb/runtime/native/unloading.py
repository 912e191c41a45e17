"""Leave nothing behind when the shared library that holds the runtime is unloaded.

This calls no exported function, since the linker may have chosen another library's.
"""

from halide_nb.runtime.native.blocks import trim_shared
from halide_nb.runtime.native.lifetime import is_exiting
from halide_nb.runtime.native.memo import drop_all
from halide_nb.runtime.native.partners import stop_partners
from halide_nb.runtime.native.pool import stop_workers
from halide_nb.runtime.native.threads import forget_threads
from halide_nb.runtime.native.trace_output import close_trace_file


def unload() -> None:
    # When the process ends, other threads may still be running pipelines.
    if not is_exiting() and stop_workers() and stop_partners():
        forget_threads()
        trim_shared(0)
        drop_all()
        close_trace_file()
