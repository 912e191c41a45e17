"""Everything that a user can reach from `hl`, and so press Shift-Tab on."""

import enum
import functools
import inspect

import halide_nb as hl
import halide_nb.explorer
from halide_nb.explorer import magic


def _is_ours(thing):
    return getattr(thing, "__module__", "").startswith("halide_nb")


def _named_things():
    for module in (hl, hl.BoundaryConditions, hl.imageio, hl.cuda, halide_nb.explorer):
        for name in dir(module):
            thing = getattr(module, name)
            is_own = module in (hl, halide_nb.explorer) or inspect.getmodule(thing) is module
            if name.startswith("_") or not (callable(thing) and _is_ours(thing) and is_own):
                continue
            yield name, thing
            if inspect.isclass(thing) and not issubclass(thing, enum.Enum | Exception):
                yield from _members(name, thing)
    yield "%%schedule", magic._ScheduleMagic.schedule


def _members(name, cls):
    for member in dir(cls):
        thing = getattr(cls, member)
        is_property = isinstance(thing, property | functools.cached_property)
        if not member.startswith("_") and (is_property or (callable(thing) and _is_ours(thing))):
            yield f"{name}.{member}", thing


PUBLIC = dict({id(thing): (name, thing) for name, thing in [*_named_things()][::-1]}.values())
"""Each thing once, under the first of its names."""
