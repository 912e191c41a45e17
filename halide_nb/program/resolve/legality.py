"""The checks on a Func's finished schedule that do not depend on where its consumers are."""

from __future__ import annotations

from collections.abc import Callable

from halide_nb.ir.kinds import LoopKind
from halide_nb.program import schedule as d
from halide_nb.program.diagnostics import refusal, warn
from halide_nb.program.drafts import FuncDraft
from halide_nb.program.drafts.races import CONCURRENT, check_stage
from halide_nb.program.plan import DimensionPlan
from halide_nb.program.resolve.drafting import Program

_Alternatives = Callable[[FuncDraft], list[str]]
_LEVELS = (d.ComputeAt, d.StoreAt, d.HoistStorage)
_NEED_A_LEVEL = (d.StoreAt, d.HoistStorage, d.RingBuffer, d.Memoize)
_NEED_LOOPS = (d.Specialize, d.SpecializeFail, d.ComputeWith)
_OWN_STORAGE = (
    d.ReorderStorage,
    d.AlignStorage,
    d.BoundStorage,
    d.FoldStorage,
    d.StoreIn,
    d.Async,
    d.RingBuffer,
)


def level(draft: FuncDraft, kind: type[d.ComputeAt | d.StoreAt | d.HoistStorage]) -> d.Level:
    """The level that the last directive of a kind gave. INLINE is the default of each."""
    directive = draft.settings.get(kind)
    return directive.level if isinstance(directive, _LEVELS) else d.Place.INLINE


def can_be_substituted(draft: FuncDraft) -> bool:
    """Whether inlining the Func means putting its definition in place of its calls."""
    return len(draft.stages) == 1


def check_func(program: Program, draft: FuncDraft, alternatives: _Alternatives) -> None:
    """Refuse directives that contradict each other, and warn of those that have no effect."""
    array = draft.function.array
    for kind in _LEVELS[1:]:
        if level(draft, kind) is d.Place.INLINE:
            draft.settings.pop(kind, None)
    if array in program.outputs:
        _check_output(program.spell(array), draft)
    elif level(draft, d.ComputeAt) is d.Place.INLINE:
        _check_inline(program, draft, alternatives)
    for index, stage in enumerate(draft.stages):
        if stage.applied or stage.specializations:
            for variant in stage.variants():
                check_stage(array, program.spell(array, index), variant)


def _check_output(name: str, draft: FuncDraft) -> None:
    if memoize := draft.setting(d.Memoize):
        raise refusal(f"{name} cannot be memoized, because it is an output.", memoize.source)
    for it in list(draft.settings.values()):
        if isinstance(it, _LEVELS):
            if isinstance(it.level, d.Site):
                warn(f"{name} is an output, so it is computed and stored at the root.", it.source)
            del draft.settings[type(it)]
        elif isinstance(it, _OWN_STORAGE):
            warn(
                f"This has no effect, because {name} is an output: its buffer is given.", it.source
            )
            del draft.settings[type(it)]
    draft.storage_order = tuple(sorted(draft.storage_order))
    draft.dimensions = tuple(DimensionPlan(it.bound, it.align_bounds) for it in draft.dimensions)


def _check_inline(program: Program, draft: FuncDraft, alternatives: _Alternatives) -> None:
    is_substituted = can_be_substituted(draft)
    if not draft.settings and not (is_substituted and draft.stages[0].applied):
        return
    name = program.spell(draft.function.array)
    said: list[d.FuncDirective] = [
        it for it in draft.settings.values() if type(it) is not d.ComputeAt
    ]
    if is_substituted:
        said.extend(draft.stages[0].applied)
        for loop in draft.stages[0].loops:
            if loop.kind is not LoopKind.Serial:
                kind = CONCURRENT.get(loop.kind, "unrolled")
                reason = f"{name} has no loop to be {kind}, because it is inlined."
                raise refusal(reason, loop.source, alternatives(draft))
    for it in said:
        if isinstance(it, (*_NEED_A_LEVEL, *_NEED_LOOPS)):
            reason = f"{name} is inlined, but this needs it to be computed at a loop or the root."
            raise refusal(reason, it.source, alternatives(draft))
    if is_substituted:
        for source in dict.fromkeys(it.source for it in said):
            warn(f"This has no effect, because {name} is inlined.", source)
