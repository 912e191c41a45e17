"""Builds the pipeline of a Generator class, instance or file, for a tool such as the explorer."""

from __future__ import annotations

import os
import runpy
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

from halide_nb.errors import HalideError
from halide_nb.generator.base import Generated, Generator
from halide_nb.generator.context import GeneratorContext, current_context
from halide_nb.generator.registry import Registration, choose, registered
from halide_nb.target import Target

GeneratorLike: TypeAlias = Generator | type[Generator] | str | os.PathLike[str]


def is_generator_like(source: object) -> bool:
    """Whether this is for `load_generator`: a Generator, its class, or a path."""
    is_class = isinstance(source, type) and issubclass(source, Generator)
    return is_class or isinstance(source, Generator | str | os.PathLike)


def load_generator(
    source: GeneratorLike,
    target: Target | None = None,
    *,
    name: str | None = None,
    generator_params: Mapping[str, Any] | None = None,
) -> Generated:
    """Run a Generator's `generate`. `name` chooses among a file's Generators, or aliases."""
    if isinstance(source, Generator):
        if name or generator_params or target not in (None, source._context.target()):
            raise HalideError(
                "A Generator instance has its target and GeneratorParams already. Pass its class."
            )
        return source._build()
    if isinstance(source, type):
        own = {key: it for key, it in registered.items() if it.generator is source}
        choice = choose(name, own) if name else Registration(source)
    else:
        choice = choose(name, _run_file(source))
    context = current_context() if target is None else GeneratorContext(target)
    return choice.create(context, generator_params or {})._build()


def _run_file(file: str | os.PathLike[str]) -> dict[str, Registration]:
    """The Generators that a file defines. It can import its neighbours, as a script can."""
    path = Path(file).expanduser().resolve()
    if path.suffix.lower() != ".py":
        raise HalideError(f"{path.name} is not a Python Generator file, whose name ends in .py.")
    if not path.is_file():
        raise HalideError(f"There is no file {path}.")
    module, before = f"<{path}>", dict(registered)
    sys.path.insert(0, str(path.parent))
    try:
        runpy.run_path(str(path), run_name=module)
        found = {k: it for k, it in registered.items() if it.generator.__module__ == module}
    finally:
        sys.path.remove(str(path.parent))
        registered.update(before)
        for key in registered.keys() - before.keys():
            if registered[key].generator.__module__ == module:
                del registered[key]
    if not found:
        raise HalideError(f"{path.name} defines no Generator with halide_nb's @hl.generator.")
    for choice in found.values():
        choice.generator._name = choice.generator._name.removeprefix(f"{module}.")
    return {key.removeprefix(f"{module}."): choice for key, choice in found.items()}
