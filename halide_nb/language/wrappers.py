"""`in_` and `clone_in`: Funcs that stand between a Func or an input and some of its consumers."""

from __future__ import annotations

from collections.abc import Sequence

from halide_nb.errors import HalideError
from halide_nb.ir.expr import Array
from halide_nb.language.caller import user_line
from halide_nb.language.loop_level import array_of_func
from halide_nb.language.records import ArrayRecord, FuncRecord
from halide_nb.program.schedule import Wrap


def wrapper_of(record: ArrayRecord, users: object, is_clone: bool = False) -> FuncRecord:
    """The wrapper for a Func, a list of Funcs or, given None, everyone. It is made only once."""
    funcs = () if users is None else users if isinstance(users, Sequence) else (users,)
    consumers = tuple(dict.fromkeys(array_of_func(func, "A consumer") for func in funcs))
    if not consumers and (users is not None or is_clone):
        raise HalideError(f"A wrapper or clone of {record.array} needs at least one consumer.")
    keys: Sequence[Array | None] = consumers or (None,)
    for key in keys:
        if key in record.wrappers:
            wrap, wrapper = record.wrappers[key]
            if set(wrap.consumers) == set(consumers) and wrap.is_clone == is_clone:
                return wrapper
            raise HalideError(f"{key} already reads {record.array} through {wrapper.array}.")
    suffix = f"{'clone_in' if is_clone else 'in'}_{consumers[0]}" if consumers else "wrapper"
    array = Array(f"{record.array}_{suffix}")
    wrap = Wrap(consumers, array, is_clone, func=record.array, source=user_line())
    return record.derive(wrap, array)
