import os
from typing import Annotated

import pytest

from halide_nb.errors import HalideError
from halide_nb.runtime.native.dialect import I32, I64, Inline, Ptr, Struct, stack, text
from halide_nb.runtime.native.libc import Word
from halide_nb.runtime.settings import set_num_threads
from tests.runtime.building import compiled, pipeline
from tests.runtime.symbols import (
    halide_do_par_for,
    halide_nb_error,
    halide_nb_fork,
    halide_nb_semaphore_acquire,
    halide_nb_semaphore_close,
    halide_nb_semaphore_release,
    usleep,
)

ITEMS = 300


class Ring(Struct):
    filled: Annotated[Word, Inline(8)]
    emptied: Annotated[Word, Inline(8)]
    items: Annotated[Word, Inline(2)]
    failing_item: I64


def produce(context: Ptr, index: I32, ring: Ring) -> I32:
    for i in range(ITEMS):
        if i == ring.failing_item:
            halide_nb_error(context, text("no item %lld"), i)
            halide_nb_semaphore_close(ring.filled)
            return -5
        if i == 100:
            usleep(2000)  # Long enough for the consumer to fall asleep.
        halide_nb_semaphore_acquire(ring.emptied, 1)
        ring.items[i % 2].value = i
        halide_nb_semaphore_release(ring.filled, 1)
    halide_nb_semaphore_close(ring.filled)
    return 0


def consume(context: Ptr, index: I32, ring: Ring) -> I32:
    for pair in range(ITEMS // 2):
        if halide_nb_semaphore_acquire(ring.filled, 2):
            return -1
        if ring.items[0].value != 2 * pair or ring.items[1].value != 2 * pair + 1:
            return -2
        halide_nb_semaphore_release(ring.emptied, 2)
    return 0


def stream(context: Ptr, index: I32, failing_item: Ptr) -> I32:
    ring = stack(Ring)
    ring.failing_item = failing_item
    halide_nb_semaphore_release(ring.emptied, 2)
    return halide_nb_fork(context, produce, consume, ring)


def streams(count: I32) -> I32:
    return halide_do_par_for(0, stream, 0, count, -1)


@pytest.mark.parametrize("threads", [1, 3])
def test_tasks_that_wait_for_each_other_finish_on_few_threads(threads):
    run = compiled(streams)
    set_num_threads(threads)
    try:
        assert run(1) == 0
        before = len(os.listdir("/proc/self/task"))
        assert run(12) == 0
        assert len(os.listdir("/proc/self/task")) < before + threads
    finally:
        set_num_threads(0)


def failing_stream(context: Ptr, argv: Ptr) -> I32:
    return stream(context, 0, 151)


def test_a_failing_producer_frees_its_consumer():
    with pytest.raises(HalideError, match="no item 151"):
        pipeline(failing_stream)()
