"""The kernel never hangs or dies, and nothing outlives it."""

import os
import signal
import subprocess
import sys
import textwrap

import psutil
import pytest

import halide_nb as hl

PIPELINE = """
import halide_nb as hl
x, f = hl.Var("x"), hl.Func("f")
f[x] = x * 2
ex = hl.explore(f, size=[8])
"""


def test_a_hang_costs_only_that_version(ex):
    ex.time_limit = 0.5
    with pytest.raises(hl.HalideError, match=r"still compiling after 0\.5 s"):
        ex.schedule("while True: pass")

    ex.time_limit = 60
    assert ex.schedule("out.vectorize(x, 8)").number == 1


def test_a_pipeline_that_runs_for_too_long_is_stopped():
    x, r, f = hl.Var("x"), hl.RDom([(0, 1 << 30), (0, 1 << 30)]), hl.Func("f")
    f[x] = hl.u32(1)
    f[x] = f[x] * f[x] + hl.u32(r.x ^ r.y)

    with pytest.raises(hl.HalideError, match="after 3 s, and was stopped"):
        hl.explore(f, size=[1], time_limit=3)


def test_a_crash_costs_only_that_version(ex):
    with pytest.raises(hl.HalideError, match="died while compiling the schedule: segmentation"):
        ex.schedule("import ctypes; ctypes.string_at(0)")

    assert ex.schedule("out.vectorize(x, 8)").check


def test_ctrl_c_cancels_a_schedule(ex):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts without it
    with pytest.raises(KeyboardInterrupt):
        ex.schedule(f"import os\nos.kill({os.getpid()}, {signal.SIGINT:d})\nwhile True: pass")

    assert ex.schedule("out.vectorize(x, 8)").number == 1


def test_two_explorers_take_turns(ex):
    scope = {}
    exec(PIPELINE, scope)

    assert ex.schedule("out.vectorize(x, 8)").check
    assert scope["ex"].schedule("f.vectorize(x, 8)").check


@pytest.mark.parametrize("ending", ["pass", "ex.schedule(KILL_THE_KERNEL_AND_HANG)"])
def test_no_worker_outlives_the_kernel(ending):
    script = PIPELINE + textwrap.dedent(f"""
        import os
        KILL_THE_KERNEL_AND_HANG = f"import os\\nos.kill({{os.getpid()}}, 9)\\nwhile True: pass"
        print(flush=True)
        input()
        {ending}
    """)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as kernel:
        kernel.stdout.readline()
        workers = psutil.Process(kernel.pid).children()
        kernel.communicate(b"\n")

    assert workers
    for _ in range(300):
        _, workers = psutil.wait_procs(workers, timeout=0.1)
        workers = [worker for worker in workers if _is_running(worker)]
        if not workers:
            break
    assert workers == []


def _is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
