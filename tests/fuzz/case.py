"""A case as plain data, and the stand-alone Python program that it stands for."""

import ast
import inspect
import re
from dataclasses import dataclass

import numpy as np

VARS = ("x", "y", "z")
INDEX = "index"  # the type of a Term that is a coordinate, and so has to stay bounded


@dataclass(frozen=True)
class Term:
    """An expression. `bound` is at least its magnitude."""

    template: str
    type: str
    bound: int
    args: tuple["Term", ...] = ()

    def __str__(self):
        return self.template.format(*[f"({arg})" for arg in self.args])


@dataclass(frozen=True)
class Domain:
    name: str
    spans: tuple[tuple[int, int | str], ...]  # an extent may be the text of an expression
    where: tuple[Term, ...] = ()

    @property
    def vars(self):
        return [f"{self.name}.{var}" for var in VARS[: len(self.spans)]]


@dataclass(frozen=True)
class Stage:
    args: tuple[Term, ...]
    values: tuple[Term, ...]
    domain: Domain | None = None
    inner_domains: tuple[Domain, ...] = ()  # those of inline reductions
    # What a schedule may assume of the steps: "associative", "disjoint" or nothing.
    steps: str = ""

    def lines(self, name):
        values = ", ".join(map(str, self.values))
        text = f"{name}[{', '.join(map(str, self.args)) or '()'}] = {values}"
        lines = []
        for domain in filter(None, (*self.inner_domains, self.domain)):
            if domain is self.domain or domain.name in names_in(f"{text} {self.domain}"):
                spans = ", ".join(f"({least}, {extent})" for least, extent in domain.spans)
                lines.append(f"{domain.name} = hl.RDom([{spans}], '{domain.name}')")
                lines += [f"{domain.name}.where({term})" for term in domain.where]
        return [*lines, text]


@dataclass(frozen=True)
class Func:
    """Defined by its stages, or else made by a call to the library."""

    name: str
    dimensions: int
    types: tuple[str, ...]
    stages: tuple[Stage, ...] = ()
    made_by: str = ""

    def lines(self):
        if self.made_by:
            return [f"{self.name} = {self.made_by}"]
        definitions = [line for stage in self.stages for line in stage.lines(self.name)]
        return [f"{self.name} = hl.Func('{self.name}')", *definitions]


@dataclass(frozen=True)
class Buffer:
    """An output, or an input. An input with no region gets just what a bounds query asks for."""

    name: str
    types: tuple[str, ...]
    region: tuple[tuple[int, int], ...] | None
    steps: tuple[int, ...]  # how many elements of a larger array each dimension steps over
    is_embedded: bool = False

    def arrays(self):
        extents = [extent for _, extent in self.region]
        steps = "" if set(self.steps) <= {1} else f", {list(self.steps)}"
        return [f"noise('{type_}', {extents}{steps})" for type_ in self.types]

    def buffers(self):
        mins = [least for least, _ in self.region]
        return [f"at({mins}, {array})" for array in self.arrays()]


@dataclass(frozen=True)
class Param:
    name: str
    type: str
    value: int


@dataclass(frozen=True)
class Autoscheduling:
    name: str
    parameters: tuple[tuple[str, object], ...]
    target: str
    extents: tuple[int, ...] | None  # the estimates by dimension, or else the real sizes

    def lines(self, case, used):
        lines = [f"{p.name}.set_estimate({p.value})" for p in case.params if p.name in used]
        for buffer in (*case.inputs, *case.outputs):
            if buffer.name in used and not buffer.is_embedded:
                region = buffer.region or [(0, 32)] * len(buffer.steps)
                if self.extents:
                    region = [(0, extent) for extent in self.extents[: len(region)]]
                lines.append(f"{buffer.name}.set_estimates({list(region)})")
        params = f"hl.AutoschedulerParams({self.name!r}, {dict(self.parameters)})"
        applied = f"pipeline.apply_autoscheduler(hl.Target({self.target!r}), {params})"
        return [*lines, f"results = {applied}"]


@dataclass(frozen=True)
class Case:
    params: tuple[Param, ...]
    inputs: tuple[Buffer, ...]
    funcs: tuple[Func, ...]
    outputs: tuple[Buffer, ...]
    schedule: tuple[str, ...] = ()
    autoscheduling: Autoscheduling | None = None


def names_in(text):
    return set(re.findall(r"[A-Za-z_]\w*", text))


def halide_type(name):
    if name == "bool":
        return "hl.Bool()"
    kind, bits = re.fullmatch(r"(\D+)(\d+)", name).groups()
    constructors = {"int": "Int", "uint": "UInt", "float": "Float", "bfloat": "BFloat"}
    return f"hl.{constructors[kind]}({bits})"


def cast_template(name):
    if name in ("bool", "float16", "bfloat16"):
        return f"hl.cast({halide_type(name)}, {{}})"
    return f"hl.{name[0]}{np.dtype(name).itemsize * 8}({{}})"


def noise(dtype, extents, steps=(1, 1, 1)):
    """An array in Halide's order of axes, in the middle of a larger one."""
    sizes = [extent * abs(step) + 4 for extent, step in zip(extents, steps, strict=False)]
    rng = np.random.default_rng([*np.dtype(dtype).name.encode(), *sizes])
    whole = rng.integers(-100, 101, [3, *sizes[::-1]])
    if np.dtype(dtype).kind != "f":
        whole *= rng.choice([1, 1, 257, 1 << 24, 0x100010001000100], whole.shape)
    whole = (whole > 0 if dtype == "bool" else whole).astype(dtype)
    window = [slice(2, -2, step) if step > 0 else slice(-3, 1, step) for step in steps]
    return whole.T[(*window[: len(sizes)], 1, ...)]


def render(case, module="halide_nb"):
    """The program. It leaves `pipeline`, and its output `buffers`, ready to be realised."""
    algorithm = [line for func in case.funcs for line in func.lines()]
    used = names_in(" ".join([*algorithm, *case.schedule]))
    declarations = ["x, y, z = hl.Var('x'), hl.Var('y'), hl.Var('z')"]
    declarations += [
        f"{p.name} = hl.Param({halide_type(p.type)}, '{p.name}', {p.value})"
        for p in case.params
        if p.name in used
    ]
    layout, queried = [], []
    for source in case.inputs:
        name, type_ = source.name, source.types[0]
        if name not in used:
            continue
        if source.is_embedded:
            declarations.append(f"{name} = {source.buffers()[0]}")
            continue
        declarations.append(
            f"{name} = hl.ImageParam({halide_type(type_)}, {len(source.steps)}, '{name}')"
        )
        if source.region is None:
            queried.append(f"refill({name}, '{type_}')")
        else:
            layout.append(f"{name}.set({source.buffers()[0]})")
        if source.steps[0] != 1:
            layout.append(f"{name}.dim(0).set_stride(hl.Expr())")
    for output in case.outputs:
        if output.steps[:1] not in ((), (1,)):
            layout += [
                f"{output.name}.output_buffers()[{i}].dim(0).set_stride(hl.Expr())"
                for i in range(len(output.types))
            ]
    loops = [
        f"{name} = hl.{'RVar' if name[0] == 'q' else 'Var'}('{name}')"
        for name in sorted(used)
        if re.fullmatch(r"[vq]\d+", name)
    ]
    run = [
        f"pipeline = hl.Pipeline([{', '.join(output.name for output in case.outputs)}])",
        f"buffers = [{', '.join(b for output in case.outputs for b in output.buffers())}]",
    ]
    if case.autoscheduling:
        run += case.autoscheduling.lines(case, used)
    if queried:
        run += ["pipeline.infer_input_bounds(buffers)", *queried]
    sections = [declarations, algorithm, [*loops, *case.schedule], [*layout, *run]]
    body = "\n\n".join(ast.unparse(ast.parse("\n".join(lines))) for lines in sections if lines)
    return _PROGRAM.format(module=module, noise=inspect.getsource(noise), body=body)


_PROGRAM = """\
import numpy as np

import {module} as hl

arrays = []


{noise}

def at(mins, array):
    arrays.append(array)
    buffer = hl.Buffer(array.T)
    buffer.set_min(mins)
    return buffer


def refill(image, dtype):
    dims = [image.get().dim(i) for i in range(image.dimensions())]
    image.set(at([dim.min() for dim in dims], noise(dtype, [dim.extent() for dim in dims])))


{body}

if __name__ == "__main__":
    pipeline.realize(buffers)
    for buffer in buffers:
        buffer.copy_to_host()
        print(np.asarray(buffer))
"""
