"""Fresh, unscheduled handles for an Algorithm, on which the text of a schedule can be run."""

from __future__ import annotations

from typing import Any

from halide_nb.language.buffer import buffer_of_data
from halide_nb.language.func import Func, func_for
from halide_nb.language.image_param import image_param_for
from halide_nb.language.param import param_for
from halide_nb.language.records import (
    DomainRecord,
    FuncRecord,
    Identity,
    ImageRecord,
    ParamRecord,
    Record,
)
from halide_nb.language.snapshot import Snapshot
from halide_nb.language.variables import rdom_for, var_for
from halide_nb.program.algorithm import Algorithm
from halide_nb.program.drafts import FuncDraft
from halide_nb.program.naming import Names
from halide_nb.program.schedule import Schedule
from halide_nb.target import Target, get_jit_target_from_environment


class Handles:
    """Schedule these handles, then ask for the `schedule`. It is one for the same Algorithm.

    `namespace` has every Func, input, Param, Var and RDom under its name from `program.naming`, and
    `handles[identity]` is the handle for an Array or a Param. A Buffer's is an ImageParam.
    """

    def __init__(self, algorithm: Algorithm) -> None:
        self._algorithm = algorithm
        self._records: dict[Identity, Record] = {}
        self._handles: dict[Identity, Any] = {}
        for image in algorithm.images:
            source = ImageRecord(image.array, image.type, image.dimensions)
            source.estimates = dict(algorithm.region_estimates.get(image.array, {}))
            if image.data is not None:
                source.buffer, source.is_embedded = buffer_of_data(image.data), True
            self._add(source, image_param_for(source))
        for param in algorithm.params:
            scalar = ParamRecord(param)
            scalar.estimate = algorithm.param_estimates.get(param)
            self._add(scalar, param_for(scalar))
        for function in algorithm.functions:
            stage = FuncRecord(function.array)
            stage.adopt(FuncDraft(function))
            stage.estimates = dict(algorithm.region_estimates.get(function.array, {}))
            self._add(stage, func_for(stage))

        names = Names(algorithm)
        self.outputs: list[Func] = [self[array] for array in algorithm.outputs]
        self.namespace = {names[identity]: handle for identity, handle in self._handles.items()}
        for function in algorithm.functions:
            self.namespace.update({names[var]: var_for(var) for var in function.vars})
        for name, dims in names.domains.items():
            domain = DomainRecord(name, dims)
            domain.is_frozen = True
            self.namespace[name] = rdom_for(domain)

    def _add(self, record: Record, handle: object) -> None:
        record.scope = self._records
        self._records[record.identity] = record
        self._handles[record.identity] = handle

    def __getitem__(self, identity: Identity) -> Any:
        return self._handles[identity]

    def schedule(self, target: Target | None = None, *, as_written: bool = False) -> Schedule:
        """The directives given so far. `target` answers `hl.target_bits()` and the like."""
        outputs = [func._record for func in self.outputs]
        target = target or get_jit_target_from_environment()
        return Snapshot(outputs, target, self._records.values()).schedule(as_written)


def handles(algorithm: Algorithm) -> Handles:
    """Fresh, unscheduled handles for an Algorithm, which may have come from another process."""
    return Handles(algorithm)
