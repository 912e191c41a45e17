"""What Generators are built for, and which context is active in this thread."""

from __future__ import annotations

from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from halide_nb.errors import HalideError, user_facing
from halide_nb.language.autoscheduling import AutoschedulerParams
from halide_nb.language.caller import expect
from halide_nb.target import Target, get_jit_target_from_environment

_active: ContextVar[tuple[GeneratorContext, ...]] = ContextVar("generator_contexts", default=())


class GeneratorContext:
    """The Target of the Generators that are made or called inside `with GeneratorContext(t):`.

    With `autoscheduler_params`, that autoscheduler schedules those that are compiled.
    """

    @user_facing
    def __init__(
        self, target: Target, autoscheduler_params: AutoschedulerParams | None = None
    ) -> None:
        self._target = Target(expect(target, Target, "A GeneratorContext's target"))
        params = autoscheduler_params or AutoschedulerParams()
        self._autoscheduler = replace(expect(params, AutoschedulerParams, "The autoscheduler"))

    def target(self) -> Target:
        """The Target to generate code for."""
        return Target(self._target)

    def autoscheduler_params(self) -> AutoschedulerParams:
        """The autoscheduler and its parameters. The name is empty if there is none."""
        return replace(self._autoscheduler)

    def _with_settings(self, settings: dict[str, Any]) -> GeneratorContext:
        """This takes `autoscheduler` and each `autoscheduler.KEY` out of the settings."""
        keys = [key for key in settings if str(key).partition(".")[0] == "autoscheduler"]
        if not keys:
            return self
        given = {key.partition(".")[2]: settings.pop(key) for key in keys}
        params = self._autoscheduler
        if (name := given.pop("", params.name)) != params.name:
            params = AutoschedulerParams(name)
        if given and not name:
            raise HalideError(f"autoscheduler.{next(iter(given))} needs autoscheduler=NAME.")
        return GeneratorContext(self._target, AutoschedulerParams(name, {**params.extra, **given}))

    def __enter__(self) -> GeneratorContext:
        _active.set((*_active.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        _active.set(_active.get()[:-1])

    def __repr__(self) -> str:
        return f"<GeneratorContext for {self._target}>"


@user_facing
def active_generator_context() -> GeneratorContext:
    """The innermost `with GeneratorContext(...)`, or the context of the Generator being built."""
    if not _active.get():
        raise HalideError("No GeneratorContext is active. Enter one with a `with` statement.")
    return _active.get()[-1]


def current_context() -> GeneratorContext:
    """The active context, or else one for the JIT's target."""
    contexts = _active.get()
    return contexts[-1] if contexts else GeneratorContext(get_jit_target_from_environment())
