import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from halide_nb.errors import HalideError
from halide_nb.runtime.native.dialect import I32, I64, Atomic32, Ptr, Struct, fetch_add, stack
from halide_nb.runtime.native.libc import Word, memset, sched_yield
from halide_nb.runtime.settings import get_num_threads, set_num_threads
from tests.runtime.building import compiled, run_python
from tests.runtime.symbols import halide_do_par_for, usleep


class Counter(Struct):
    value: Atomic32


class Nest(Struct):
    counters: Counter
    depth: I64
    width: I64


@pytest.fixture(params=[1, 2, 7])
def threads(request):
    set_num_threads(request.param)
    yield request.param
    set_num_threads(0)


def count(context: Ptr, index: I32, counters: Counter) -> I32:
    fetch_add(counters[index].value, 1)
    return 0


def count_range(counters: Counter, first: I32, extent: I32) -> I32:
    return halide_do_par_for(0, count, first, extent, counters[-first])


def test_each_index_runs_once(threads):
    run = compiled(count_range)
    for first in (0, -5, -(2**31), 2**31 - 1000):
        for extent in (-1, 0, 1, 2, 3, 8, 63, 1000):
            counters = np.zeros(1001, np.int32)
            assert run(counters.ctypes.data, first, extent) == 0
            assert np.array_equal(counters, np.arange(1001) < extent)


def count_nested(context: Ptr, index: I32, outer: Nest) -> I32:
    if not outer.depth:
        return count(context, index, outer.counters)
    inner = stack(Nest)
    inner.depth = outer.depth - 1
    inner.width = outer.width
    for _ in range(outer.depth):
        index *= outer.width
    inner.counters = outer.counters[index]
    return halide_do_par_for(context, count_nested, 0, outer.width, inner)


def repeat_nest(counters: Counter, depth: I64, width: I64, times: I64) -> None:
    nest = stack(Nest)
    nest.counters = counters
    nest.depth = depth
    nest.width = width
    for _ in range(times):
        count_nested(0, 0, nest)


def test_nested_loops_from_many_callers(threads):
    run = compiled(repeat_nest)

    def call(depth, width):
        counters = np.zeros(width**depth, np.int32)
        run(counters.ctypes.data, depth, width, 200)
        return set(counters.tolist())

    with ThreadPoolExecutor(4) as callers:
        assert list(callers.map(call, [1, 2, 4, 9], [50, 9, 3, 2])) == [{200}] * 4


def descend(context: Ptr, index: I32, depth: Counter) -> I32:
    if index or fetch_add(depth.value, 1) == 99:
        return 0
    return halide_do_par_for(context, descend, 0, 2, depth)


def test_more_loops_at_once_than_the_table_holds(threads):
    depth = np.zeros(1, np.int32)
    assert compiled(descend)(0, 0, depth.ctypes.data) == 0
    assert depth[0] == 100


def meet(context: Ptr, index: I32, missing: Counter) -> I32:
    fetch_add(missing.value, -1)
    while missing.value:
        sched_yield()
    usleep(2000 * index)  # Long enough for the owner to fall asleep.
    return 0


def gather(size: I32) -> I32:
    """Returns only if `size` tasks run at the same time."""
    missing = stack(Counter)
    missing.value = size
    return halide_do_par_for(0, meet, 0, size, missing)


def test_every_thread_joins_even_from_sleep(threads):
    run = compiled(gather)
    assert get_num_threads() == threads
    for _ in range(3):
        assert run(threads) == 0
        threading.Event().wait(0.01)


def gather_in_second_task(context: Ptr, index: I32, missing: Counter) -> I32:
    meet(context, 0, missing)
    return gather(2) if index else 0


def gather_inside() -> I32:
    missing = stack(Counter)
    missing.value = 2
    return halide_do_par_for(0, gather_in_second_task, 0, 2, missing)


def test_a_waiting_owner_helps_with_inner_loops():
    set_num_threads(2)
    try:
        assert compiled(gather_inside)() == 0
    finally:
        set_num_threads(0)


def fail_at_40(context: Ptr, index: I32, closure: Ptr) -> I32:
    return -9 if index == 40 else 0


def run_failing(extent: I32) -> I32:
    return halide_do_par_for(0, fail_at_40, 0, extent, 0)


def test_a_failure_is_returned_and_then_forgotten(threads):
    run = compiled(run_failing)
    assert [run(50), run(40), run(10**6), run(3)] == [-9, 0, -9, 0]


def fill_stack(context: Ptr, index: I32, missing: Counter) -> I32:
    if index:
        memset(stack(Word, (7 << 20) // 8), 1, 7 << 20)
    return meet(context, 0, missing)


def fill_a_workers_stack() -> I32:
    missing = stack(Counter)
    missing.value = 2
    return halide_do_par_for(0, fill_stack, 0, 2, missing)


def test_a_fresh_process():
    script = """
        import os, time
        from halide_nb.runtime.settings import get_num_threads
        from tests.runtime.building import compiled
        from tests.runtime.test_pool import fill_a_workers_stack, gather

        def awake():
            states = (open(f"/proc/self/task/{task}/stat").read().rpartition(")")[2].split()[0]
                      for task in os.listdir("/proc/self/task"))
            return sum(state == "R" for state in states)

        run = compiled(gather)
        print(get_num_threads(), run(3), compiled(fill_a_workers_stack)())
        while awake() > 1:  # Idle workers must go to sleep.
            time.sleep(0.01)
        if (child := os.fork()) == 0:
            os._exit(run(3) + 40)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), run(3))
    """
    assert run_python(script, HL_NUM_THREADS="3").split() == ["3", "0", "0", "40", "0"]


def test_the_default_follows_affinity_and_a_bad_setting_is_refused():
    script = """
        import os
        from halide_nb.errors import HalideError
        from halide_nb.runtime.settings import get_num_threads
        try:
            get_num_threads()
        except HalideError as error:
            print(error)
        del os.environ["HL_NUM_THREADS"]
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        print(get_num_threads())
    """
    error, threads = run_python(script, HL_NUM_THREADS="four").splitlines()
    assert error.startswith("HL_NUM_THREADS is 'four', but must be a number")
    assert threads == "1"
    with pytest.raises(HalideError, match="from 0 to 1024"):
        set_num_threads(-1)
