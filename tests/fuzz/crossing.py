"""Sends each scheduled case through a `.hlpipe`, from official Halide to us and from us to it.

The side that reads a file runs the case's program with that pipeline in place of its own.
"""

import re
from dataclasses import replace

from halide_nb.language.hlpipe.decoding import decode
from halide_nb.language.serialization import load
from tests.fuzz import check
from tests.fuzz.campaign import Campaign, outcome_in
from tests.fuzz.case import render
from tests.fuzz.check import Outcome
from tests.fuzz.sandbox import Sandbox

_OUR_OWN_HINTS = re.compile(r"\.stream_(loads|stores)\(\)")
_LIKE_HALIDES = re.compile(r"Var\('v")  # it calls the loops that it makes up v1, v2 and so on
_SIDES = ("halide_nb", "halide")
_READING = """\
inputs = [it for it in dict(globals()).values() if isinstance(it, hl.ImageParam | hl.Param)]
pipeline = hl.deserialize_pipeline({data!r}, {{it.name(): it.parameter() for it in inputs}})"""


class Crossing(Campaign):
    def __init__(self, *arguments, **parameters):
        super().__init__(*arguments, **parameters)
        self.official = self.enter_context(Sandbox(timeout=60))

    def check(self, case, is_thorough):
        case = replace(case, schedule=tuple(_OUR_OWN_HINTS.sub("", it) for it in case.schedule))
        ours, theirs = (_LIKE_HALIDES.sub("Var('loop", render(case, it)) for it in _SIDES)
        our_file = outcome_in(self.ours, check.judged, _write_ours, ours)
        if isinstance(our_file, Outcome):
            return our_file
        their_file = outcome_in(self.official, _write_theirs, theirs)
        if isinstance(their_file, Outcome):
            return their_file
        inward = outcome_in(self.ours, check.judged, _run_ours, ours, *their_file)
        if "but is constrained to" in inward.detail and _lacks_an_output(their_file[0]):
            return Outcome("discarded", "Halide's file lacks the constraints of an output")
        if inward.kind != "agreed":
            # The same refusal of the program itself, as for a false bound, is not the file's fault.
            own = self.check_program(ours, is_thorough=False)
            kind = "discarded" if own.kind == inward.kind == "discarded" else "failed"
            return Outcome(kind, f"from Halide: {inward.signature}", inward.detail)
        outward = self._on_halide(ours, _reading(theirs, our_file))
        if outward.kind != "failed":
            return outward
        for excuse, program in (
            ("without any file", theirs),
            ("with a file of its own", _reading(theirs, their_file[0])),
        ):
            if (own := self._on_halide(ours, program)).kind != "agreed":
                return Outcome("discarded", f"to Halide, which fails {excuse}: {own.signature}")
        return outward

    def _on_halide(self, ours, theirs):
        result = outcome_in(self.official, check.run_official, theirs)
        if isinstance(result, Outcome):
            return result
        return outcome_in(self.ours, check.check_official, ours, *result)


def _lacks_an_output(data):
    file = decode(data)
    buffers = {name for func in file.funcs if func.name in file.outputs for name in func.buffers}
    return not buffers <= {parameter.name for parameter in file.parameters}


def _reading(program, data):
    return re.sub(r"(?m)^pipeline = .*", lambda _: _READING.format(data=data), program)


def _write_ours(program):
    variables = check.declare(program)
    return variables["hl"].serialize_pipeline(variables["pipeline"])


def _write_theirs(program):
    """The file, and the names of the Funcs as `get_func` numbers them."""
    try:
        variables = check.declare(program)
    except Exception as error:
        return Outcome("discarded", f"Halide refuses a directive: {check.generalise(error)}")
    hl, pipeline, names = variables["hl"], variables["pipeline"], []
    try:
        while True:
            names.append(pipeline.get_func(len(names)).name())
    except hl.HalideError:
        return hl.serialize_pipeline(pipeline), names


def _run_ours(program, data, names):
    for array, number in load(data).func_numbers.items():
        if not re.fullmatch(rf"{re.escape(array.name)}((\$\d+)?_im.*)?", names[number]):
            return Outcome(
                "failed", "wrong number for get_func", f"{array.name}: {number}, {names}"
            )
    variables = check.execute(_reading(program, data))
    variables["pipeline"].realize(variables["buffers"])
    return check.check_official(program, *check.results_of(variables))
