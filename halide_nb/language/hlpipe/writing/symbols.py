"""What the file calls each part of a program, and how its expressions refer to them."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator

from halide_nb.ir import expr as ir
from halide_nb.ir.types import I32
from halide_nb.language.hlpipe.layout import Table
from halide_nb.language.hlpipe.vocabulary import IMAGE_FUNC_SUFFIX, OUTERMOST_NAME
from halide_nb.language.hlpipe.writing.expressions import ExpressionWriter, type_table, variable
from halide_nb.program.algorithm import ReductionDim
from halide_nb.program.drafts import FuncDraft, wrapper_of_image
from halide_nb.program.drafts.loops import UnnamedLoop
from halide_nb.program.naming import plain_name
from halide_nb.program.plan import OUTERMOST
from halide_nb.program.resolve.drafting import Program


class Symbols:
    """Halide finds everything by name, so equal names are told apart in its way: f, f$1."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._names: dict[ir.Array | ir.Var, str] = {OUTERMOST: OUTERMOST_NAME}
        self._taken = {OUTERMOST_NAME}
        self._suffixes: dict[str, Iterator[int]] = {}
        arguments: list[ir.Array | ir.Var] = [*program.images, *program.params]
        for thing in (*arguments, *program.algorithm.outputs):
            self.name(thing)
        # The Func through which each input is read.
        self.readers: dict[ir.Array, ir.Array] = {}
        self.drafts: dict[ir.Array, FuncDraft] = {}
        stages = (stage for draft in program.drafts.values() for stage in draft.stages)
        prefetches = (it for stage in stages for each in stage.variants() for it in each.prefetches)
        named = {*program.traces, *(it.array for it in prefetches)}
        named.update(wrap.func for wrap in program.wrappers.made_by.values())
        for array, image in program.images.items():
            if image.data is None or array in named:
                reader = self.readers[array] = ir.Array(self.name(array) + IMAGE_FUNC_SUFFIX)
                self.drafts[reader] = wrapper_of_image(image, reader)
        self.drafts |= program.drafts
        self.numbers = {array: number for number, array in enumerate(self.drafts)}
        for array in self.drafts:
            self.name(array)
        self.plain = ExpressionWriter(self._refer, self._access)
        """For what is outside a definition."""
        self.by_name = ExpressionWriter(self._unlinked, self._access)
        """For a constraint. Halide reads those before it knows all of the parameters."""

    def name(self, thing: ir.Array | ir.Var) -> str:
        if thing not in self._names:
            name = stem = plain_name(thing.name).replace(".", "$")
            suffixes = self._suffixes.setdefault(stem, itertools.count(1))
            while name in self._taken or (name == stem and isinstance(thing, UnnamedLoop)):
                name = f"{stem}${next(suffixes)}"
            self._names[thing] = name
            self._taken.add(name)
        return self._names[thing]

    def is_image_param(self, array: ir.Array) -> bool:
        return array in self._program.images and self._program.images[array].data is None

    def buffers(self, array: ir.Array) -> list[str]:
        """The parameter of an input, or those of a Func's components."""
        count = len(self.drafts[array].function.types) if array in self.drafts else 1
        name = self.name(array)
        return [name] if count == 1 else [f"{name}.{i}" for i in range(count)]

    def spans(self, domain: Iterable[ReductionDim]) -> list[Table]:
        write = self.plain.write
        return [
            Table("Span", var=self.name(it.var), min=write(it.min), extent=write(it.extent))
            for it in domain
        ]

    def within(self, func: ir.Array, domain: tuple[ReductionDim, ...]) -> ExpressionWriter:
        """For a definition."""
        variables = {dim.var for dim in domain}
        copy = Table(
            "Domain",
            defined=True,
            spans=self.spans(domain),
            predicate=self.plain.write(ir.TRUE),
            frozen=True,
        )

        def refer(var: ir.Var) -> Table:
            return variable(self.name(var), I32, "", copy) if var in variables else self._refer(var)

        def access(call: ir.Call, args: list[Table]) -> Table:
            reader = self.readers.get(call.array, func)
            return self._access(call, args, None if reader is func else reader)

        return ExpressionWriter(refer, access)

    def _unlinked(self, var: ir.Var) -> Table:
        table = self._refer(var)
        return variable(table.name, var.type) if table.tag == "Variable" else table

    def _refer(self, var: ir.Var) -> Table:
        if not isinstance(var, ir.Shape):
            name = self.name(var)
            return variable(name, var.type, name if isinstance(var, ir.Param) else "")
        buffer = self.buffers(var.array)[0]
        return variable(f"{buffer}.{var.field.name.lower()}.{var.dimension}", I32, buffer)

    def _access(self, call: ir.Call, args: list[Table], through: ir.Array | None = None) -> Table:
        array = through or call.array
        name = self.name(array)
        table = Table("Call", name=name, args=args, func=-1, type=type_table(call.type))
        if array in self.numbers:
            table.callee, table.func, table.component = "func", self.numbers[array], call.component
        elif self.is_image_param(array):
            table.image = name
        else:
            table.buffer = name
        return table
