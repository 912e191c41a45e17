"""Runs a case's program ahead of time on another machine, in an emulator."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np

import halide_nb as hl
from halide_nb.language.snapshot import bound_values, snapshot
from halide_nb.program.reference import compare
from tests.fuzz.case import noise
from tests.fuzz.check import Outcome, data_of, declare, expected_of, judged
from tests.runtime.machines import Program, Query, compile_object, our_runtime


def check_on(program, target):
    outcome = judged(_check_on, program, target)
    if "decode_save_opc" in outcome.detail:
        return Outcome("discarded", "qemu 7 aborts on some of RISC-V's vector conversions")
    return outcome


@cache
def _workshop(target):
    folder = tempfile.TemporaryDirectory()
    return folder, our_runtime(Path(folder.name), hl.Target(target))


def _check_on(program, target):
    variables = declare(program)
    pipeline, outputs = variables["pipeline"], list(map(data_of, variables["buffers"]))
    algorithm, _ = snapshot(pipeline)
    given, params = bound_values(algorithm)
    images = [image for image in algorithm.images if image.data is None]
    handles = [variables[it.name] for it in (*(image.array for image in images), *params)]
    runtime = _workshop(target)[1]
    case = compile_object(runtime.parent, "fuzzed", pipeline, handles, target)
    driver = Program(runtime.parent, hl.Target(target), [case], runtime)
    functions = {function.array: function for function in algorithm.functions}
    types = [type_ for array in algorithm.outputs for type_ in functions[array].types]

    def call(inputs):
        scalars = [(param.type, value) for param, value in params.items()]
        result = driver.call("fuzzed", *inputs, *scalars, *zip(types, outputs, strict=True))
        if result.status:
            raise hl.HalideError(result.messages.splitlines()[-1])

    queries = {i.array: Query(i.type, i.dimensions, []) for i in images if i.array not in given}
    if queries:
        call([queries.get(image.array) or (image.type, given[image.array]) for image in images])
    for array, query in queries.items():
        mins, extents = ([pair[end] for pair in query.region] for end in (0, 1))
        variables[array.name].set(variables["at"](mins, noise(str(query.type), extents)))
    inputs, _ = bound_values(algorithm)

    expected = expected_of(algorithm, inputs, params, outputs)
    wholes = [array.base for array in variables["arrays"]]
    untouched = [whole.copy() for whole in wholes]
    blanks = [output.array.copy() for output in outputs]
    call([(image.type, inputs[image.array]) for image in images])
    for want, output, blank in zip(expected, outputs, blanks, strict=True):
        if mismatch := compare(want, output):
            return Outcome("failed", "wrong value", mismatch)
        output.array[...] = blank
    if not all(map(np.array_equal, wholes, untouched)):
        return Outcome("failed", "wrote outside its outputs")
    return Outcome("agreed")
