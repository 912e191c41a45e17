"""Halide's system of tasks and semaphores, for programs that call or replace it.

Generated code does not: `async_` forks instead, as `support.py` shows.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated

from halide_nb.ir.stmt import ErrorCode
from halide_nb.runtime.native.dialect import (
    I32,
    Atomic32,
    Bool,
    Inline,
    Ptr,
    Struct,
    compare_exchange,
    either,
    fetch_add,
    stack,
    static,
    text,
)
from halide_nb.runtime.native.messages import halide_error
from halide_nb.runtime.native.partners import Partner, halide_join_thread, halide_spawn_thread
from halide_nb.runtime.native.pool import (
    DoParFor,
    DoTask,
    halide_do_par_for,
    halide_set_custom_do_par_for,
    halide_set_custom_do_task,
)
from halide_nb.runtime.native.waiting import Signal, Wait, idle, notify

_GENERIC_ERROR = ErrorCode.GENERIC


class Semaphore(Struct):
    count: Atomic32


class Need(Struct):
    """halide_semaphore_acquire_t"""

    semaphore: Semaphore
    count: I32


class ParallelTask(Struct):
    """halide_parallel_task_t"""

    function: LoopTask
    closure: Ptr
    name: Ptr
    needs: Need
    need_count: I32
    min: I32
    extent: I32
    min_threads: I32
    is_serial: Bool


class Group(Struct):
    """One call of `halide_default_do_parallel_tasks`."""

    context: Ptr
    tasks: ParallelTask
    count: I32
    started: Atomic32
    result: Atomic32


LoopTask = Callable[[Ptr, I32, I32, Ptr, Ptr], I32]
DoLoopTask = Callable[[Ptr, LoopTask, I32, I32, Ptr, Ptr], I32]
DoTasks = Callable[[Ptr, I32, ParallelTask, Ptr], I32]
Change = Callable[[Semaphore, I32], I32]
TryAcquire = Callable[[Semaphore, I32], Bool]


class Tasks(Struct):
    released: Annotated[Signal, Inline()]
    do_loop_task: DoLoopTask
    do_tasks: DoTasks
    init: Change
    try_acquire: TryAcquire
    release: Change


_tasks = static(Tasks)


def halide_set_custom_parallel_runtime(
    do_par_for: DoParFor,
    do_task: DoTask,
    do_loop_task: DoLoopTask,
    do_tasks: DoTasks,
    init: Change,
    try_acquire: TryAcquire,
    release: Change,
) -> None:
    halide_set_custom_do_par_for(do_par_for)
    halide_set_custom_do_task(do_task)
    _tasks.do_loop_task = do_loop_task
    _tasks.do_tasks = do_tasks
    _tasks.init = init
    _tasks.try_acquire = try_acquire
    _tasks.release = release


def halide_set_custom_do_loop_task(handler: DoLoopTask) -> DoLoopTask:
    previous = either(_tasks.do_loop_task, halide_default_do_loop_task)
    _tasks.do_loop_task = handler
    return previous


def halide_do_loop_task(
    context: Ptr, task: LoopTask, first: I32, extent: I32, closure: Ptr, parent: Ptr
) -> I32:
    handler = either(_tasks.do_loop_task, halide_default_do_loop_task)
    return handler(context, task, first, extent, closure, parent)


def halide_do_parallel_tasks(context: Ptr, count: I32, tasks: ParallelTask, parent: Ptr) -> I32:
    return either(_tasks.do_tasks, halide_default_do_parallel_tasks)(context, count, tasks, parent)


def halide_semaphore_init(semaphore: Semaphore, count: I32) -> I32:
    return either(_tasks.init, halide_default_semaphore_init)(semaphore, count)


def halide_semaphore_try_acquire(semaphore: Semaphore, count: I32) -> Bool:
    return either(_tasks.try_acquire, halide_default_semaphore_try_acquire)(semaphore, count)


def halide_semaphore_release(semaphore: Semaphore, count: I32) -> I32:
    result = either(_tasks.release, halide_default_semaphore_release)(semaphore, count)
    notify(_tasks.released)
    return result


def halide_default_do_loop_task(
    context: Ptr, task: LoopTask, first: I32, extent: I32, closure: Ptr, parent: Ptr
) -> I32:
    return task(context, first, extent, closure, parent)


def halide_default_semaphore_init(semaphore: Semaphore, count: I32) -> I32:
    semaphore.count = count
    return count


def halide_default_semaphore_try_acquire(semaphore: Semaphore, count: I32) -> Bool:
    while True:
        available = semaphore.count
        if available < count:
            return False
        if compare_exchange(semaphore.count, available, available - count):
            return True


def halide_default_semaphore_release(semaphore: Semaphore, count: I32) -> I32:
    total = fetch_add(semaphore.count, count) + count
    notify(_tasks.released)
    return total


def halide_default_do_parallel_tasks(
    context: Ptr, count: I32, tasks: ParallelTask, parent: Ptr
) -> I32:
    """Give each task a thread. Its iterations run in order if they may have to wait."""
    group = stack(Group)
    group.context = context
    group.tasks = tasks
    group.count = count
    if count > 0:
        _run_next(group)
    return group.result


def _run_next(address: Ptr) -> None:
    group = Group(address)
    index = fetch_add(group.started, 1)
    is_last = index + 1 == group.count
    rest = 0 if is_last else halide_spawn_thread(_run_next, group)
    if not rest and not is_last:
        halide_error(group.context, text("The system refused a thread for a task."))
        _report(group, _GENERIC_ERROR)
    task = group.tasks[index]
    if task.is_serial or task.need_count or task.min_threads:
        for i in range(task.extent):
            if not _acquire_needs(group, task):
                break
            _report(group, _iterate(group.context, task.min + i, task))
    else:
        _report(group, halide_do_par_for(group.context, _iterate, task.min, task.extent, task))
    if rest:
        halide_join_thread(Partner(rest))


def _iterate(context: Ptr, index: I32, address: Ptr) -> I32:
    task = ParallelTask(address)
    return halide_do_loop_task(context, task.function, index, 1, task.closure, 0)


def _acquire_needs(group: Group, task: ParallelTask) -> Bool:
    """False once any task has failed."""
    for i in range(task.need_count):
        wait = stack(Wait)
        need = task.needs[i]
        while not group.result and not halide_semaphore_try_acquire(need.semaphore, need.count):
            idle(wait, _tasks.released)
    return not group.result


def _report(group: Group, result: I32) -> None:
    if result and compare_exchange(group.result, 0, result):
        notify(_tasks.released)
