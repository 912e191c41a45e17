"""Makes a failing case small, by simplifications that keep its values defined and exact."""

import re
from dataclasses import replace

from tests.fuzz.algorithms import prune
from tests.fuzz.case import INDEX, Buffer, Term, names_in
from tests.fuzz.terms import FLOAT_LIMITS, INTEGERS, constant, index

_VALUE_TYPES = {"bool", *INTEGERS, *FLOAT_LIMITS}


def shrink(case, still_fails, attempts=600):
    """The simplest case found within some attempts for which `still_fails` holds."""
    tried = {case}
    has_shrunk = True
    while has_shrunk:
        has_shrunk = False
        for simplify in (_fewer_outputs, _fewer_directives, _simpler_funcs, _simpler_buffers):
            # After a success, go on from the same place: what came before has just been tried.
            position = 0
            candidates = list(simplify(case))
            while position < len(candidates) and len(tried) <= attempts:
                candidate = prune(candidates[position])
                is_new = candidate not in tried
                tried.add(candidate)
                if is_new and still_fails(candidate):
                    case, has_shrunk = candidate, True
                    candidates = list(simplify(case))
                else:
                    position += 1
    return case


def _without_one(items):
    return [items[:i] + items[i + 1 :] for i in reversed(range(len(items)))]


def _with_one_changed(items, alternatives):
    for i in reversed(range(len(items))):
        for alternative in alternatives(items[i]):
            yield (*items[:i], alternative, *items[i + 1 :])


def _fewer_outputs(case):
    for outputs in filter(None, _without_one(case.outputs)):
        yield replace(case, outputs=outputs)
    for func in case.funcs[:-1]:
        if func.stages and not {"bfloat16", "uint64"} & set(func.types):
            region = (*case.outputs[0].region, (0, 4), (0, 4), (0, 4))[: func.dimensions]
            output = Buffer(func.name, func.types, region, (1,) * func.dimensions)
            placed = re.compile(rf"{func.name}\.(compute_at|store_at|hoist)")
            schedule = tuple(line for line in case.schedule if not placed.match(line))
            yield replace(case, outputs=(output,), schedule=schedule)


def _fewer_directives(case):
    schedule = case.schedule
    yield replace(case, schedule=())
    for name in dict.fromkeys(re.match(r"\w+", line)[0] for line in schedule):
        own = [line for line in schedule if re.match(rf"{name}\b", line)]
        yield replace(case, schedule=tuple(s for s in schedule if name not in names_in(s)))
        yield replace(case, schedule=tuple(s for s in schedule if s not in own[1:]))
    for shorter in (*_without_one(schedule), *_with_one_changed(schedule, _simpler_directives)):
        yield replace(case, schedule=shorter)


def _simpler_directives(line):
    yield re.sub(r"compute_at\(.*", "compute_root()", line)
    yield re.sub(r"store_at\(.*", "store_root()", line)
    yield re.sub(r"TailStrategy\.\w+", "TailStrategy.GuardWithIf", line)
    yield re.sub(r", \d+, hl.Tail", ", 2, hl.Tail", line)


def _simpler_funcs(case):
    for funcs in _with_one_changed(case.funcs, _simpler_func):
        yield replace(case, funcs=funcs)
    for func in case.funcs:
        if func.stages[1:]:
            last = f"{func.name}.update({len(func.stages) - 2})"
            funcs = [replace(f, stages=f.stages[:-1]) if f is func else f for f in case.funcs]
            schedule = tuple(line for line in case.schedule if last not in line)
            yield replace(case, funcs=tuple(funcs), schedule=schedule)


def _simpler_func(func):
    for stages in _without_one(func.stages)[:-1]:
        yield replace(func, stages=stages)
    for stages in _with_one_changed(func.stages, _simpler_stage):
        yield replace(func, stages=stages)


def _simpler_stage(stage):
    for values in _with_one_changed(stage.values, _simpler_terms):
        yield replace(stage, values=values)
    for args in _with_one_changed(stage.args, lambda arg: _simpler_terms(arg) if arg.args else ()):
        # Racing is allowed only while the stores stay apart.
        if stage.steps != "disjoint":
            yield replace(stage, args=args)
    if domain := stage.domain:
        for where in (
            *_without_one(domain.where),
            *_with_one_changed(domain.where, _simpler_terms),
        ):
            yield replace(stage, domain=replace(domain, where=where))
        for spans in _with_one_changed(domain.spans, _simpler_spans):
            yield replace(stage, domain=replace(domain, spans=spans))


def _simpler_terms(term: Term):
    if term.type in _VALUE_TYPES and not re.fullmatch(r"hl\.\w+\((.*, )?1\)", term.template):
        yield constant(term.type, 1)
    parts = list(term.args)
    for part in parts:
        if part.type == term.type and part.bound <= term.bound:
            yield part
        elif part.type != "closed":
            parts += part.args
    if term.type == INDEX and term.args:
        yield index("0")
    for args in _with_one_changed(term.args, _simpler_terms):
        yield replace(term, args=args)


def _simpler_spans(span):
    least, extent = span
    extents = [1, 2, extent // 2, extent - 1] if isinstance(extent, int) else [1, 2, 5]
    yield from [(least, e) for e in extents if not isinstance(extent, int) or 0 < e < extent]
    if least:
        yield 0, extent


def _simpler_buffer(buffer):
    yield replace(buffer, steps=(1,) * len(buffer.steps), is_embedded=False)
    for region in _with_one_changed(buffer.region or (), _simpler_spans):
        yield replace(buffer, region=region)


def _simpler_buffers(case):
    for outputs in _with_one_changed(case.outputs, _simpler_buffer):
        yield replace(case, outputs=outputs)
    for inputs in _with_one_changed(case.inputs, _simpler_buffer):
        yield replace(case, inputs=inputs)
