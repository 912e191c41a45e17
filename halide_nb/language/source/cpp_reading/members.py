"""What C++ may write after a dot. Nothing here reaches a file or runs a pipeline."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from halide_nb.errors import HalideError
from halide_nb.language.func import Func
from halide_nb.language.image_param import Dimension, OutputImageParam
from halide_nb.language.param import Param
from halide_nb.language.source.cpp_reading.parts import Copy, Parts
from halide_nb.language.source.plain_reading import METHODS
from halide_nb.language.source.reading import suggestion
from halide_nb.language.stage import Stage
from halide_nb.language.variables import RDom, RVar, Var, is_pure_var, rvar_for, var_for
from halide_nb.program.algorithm import ReductionDim
from halide_nb.target import Target

_KEYWORDS = {"in": "in_", "async": "async_"}
_OF_HANDLES = METHODS | {"args", "channels", "dimensions", "max", "name", "unscheduled"}
_OF_HANDLES |= {"has_update_definition", "num_update_definitions", "rvars", "set_bounds", "type"}
_OF_TARGETS = {"has_feature", "has_gpu_feature", "natural_vector_size", "supports_type"}
_OF_VECTORS: dict[str, Callable[..., Any]] = {
    "size": len,
    "empty": lambda items: not items,
    "front": lambda items: items[0],
    "back": lambda items: items[-1],
    "at": list.__getitem__,
    "push_back": list.append,
}


@dataclass(frozen=True)
class Loop:
    """An item of `get_schedule().dims()` or of `get_schedule().rvars()`."""

    var: Var | RVar


@dataclass(frozen=True)
class StageSchedule:
    stage: Func | Stage

    def dims(self) -> list[Loop]:
        record = self.stage._record
        assert record.draft is not None
        loops = record.draft.stage(self.stage._stage, self.stage._branch).loops
        own = {dim.var: rvar_for(dim) for dim in self._domain()}
        return [
            Loop(var_for(it.var) if is_pure_var(it.var) else own.get(it.var, RVar(it.var.name)))
            for it in reversed(loops)
        ]

    def rvars(self) -> list[Loop]:
        return [Loop(rvar_for(dim)) for dim in self._domain()]

    def _domain(self) -> tuple[ReductionDim, ...]:
        return self.stage._record.defined("scheduled").definitions[self.stage._stage].domain


def get_member(subject: object, name: str) -> Any:
    match subject, name:
        case (RDom(), "x" | "y" | "z" | "w") | (Target(), "arch" | "bits" | "os") | (Loop(), "var"):
            return getattr(subject, name)
    raise HalideError(f"A schedule cannot read {name} of {_kind(subject)}.")


def call_member(subject: Any, name: str, args: list[Any], variable: str) -> Any:
    """`variable` is the one that is being declared, if any."""
    name = _KEYWORDS.get(name, name)
    if isinstance(subject, Copy):
        is_of_input = name == "in_" and subject.consumer is None
        subject = subject.image if is_of_input else subject.func()
    args = [it.func() if isinstance(it, Copy) else it for it in args]
    match subject, name, args:
        case Parts(), "get_func", [int(number)]:
            return subject.numbered(number, variable)
        case Parts(), "outputs", []:
            return list(subject.handles.outputs)
        case Func() | Stage(), "get_schedule", []:
            return StageSchedule(subject)
        case StageSchedule(), "dims" | "rvars", []:
            return getattr(subject, name)()
        case Target(), "features_all_of" | "features_any_of", [list(features)]:
            return (all if name == "features_all_of" else any)(map(subject.has_feature, features))
        case Target(), _, _ if name in _OF_TARGETS:
            return getattr(subject, name)(*args)
        case list(), _, _ if name in _OF_VECTORS:
            return _OF_VECTORS[name](subject, *args)
    if isinstance(subject, Func) and not hasattr(Func, name) and hasattr(OutputImageParam, name):
        subject = subject.output_buffer()  # a Generator's Output is both
    is_handle = isinstance(
        subject, Func | Stage | OutputImageParam | Dimension | Param | RVar | Var
    )
    offered = [it for it in _OF_HANDLES if is_handle and hasattr(type(subject), it)]
    if name not in offered:
        hint = suggestion(name, offered)
        raise HalideError(f"A schedule cannot call {name} on {_kind(subject)}.{hint}")
    result = getattr(subject, name)(*args)
    return list(result) if isinstance(result, tuple) else result


def _kind(subject: object) -> str:
    return "a Pipeline" if isinstance(subject, Parts) else f"this {type(subject).__name__}"
