"""The Python dialect of a whole Generator file."""

from __future__ import annotations

import base64
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

from numpy.typing import NDArray

from halide_nb.generator.base import TAKEN_NAMES
from halide_nb.ir.expr import const
from halide_nb.ir.types import TypeCode, make_type
from halide_nb.language.source import constants
from halide_nb.language.source import syntax as s
from halide_nb.language.source.generators import GeneratorSource, Port, Rules, Table
from halide_nb.language.source.layout import INDENT, WIDTH
from halide_nb.language.source.python import PYTHON

# What the file itself uses, besides `hl`.
_RESERVED = TAKEN_NAMES | {"base64", "float", "hasattr", "np", "self", "zlib"}
RULES = Rules(_RESERVED.__contains__, declares_limits=False)

_LARGEST_LISTED_TABLE = 4096  # elements; a larger one is compressed
_NUMPY = s.Name("np")


def format_generator(source: GeneratorSource) -> str:
    sections = [
        f'"""The Halide Generator {source.name}."""\n\n{_imports(source.tables)}',
        *(f"\n{_table(table)}" for table in source.tables),
        f'\n\n@hl.generator(name="{source.name}")\nclass {source.class_name}:\n',
        _ports("Input", source.inputs),
        _ports("Output", source.outputs),
        f"{INDENT}def generate(self):\n",
        PYTHON.statements(_body(source), 2 * INDENT),
        f'\n\nif __name__ == "__main__":\n{INDENT}hl.main()\n',
    ]
    return "".join(sections)


def _body(source: GeneratorSource) -> Iterator[s.Statement]:
    for port in (*source.inputs, *source.outputs):
        yield s.Declare(port.name, s.Own(port.name))
    parts = {
        "Algorithm": source.algorithm,
        "Estimates": source.estimates,
        "Schedule": source.schedule,
    }
    for title, statements in parts.items():
        if statements:
            yield from (s.Blank(), s.Comment(title), *statements)


def _imports(tables: Sequence[Table]) -> str:
    is_packed = any(_is_packed(table.data.array) for table in tables)
    standard = "import base64\nimport zlib\n\n" if is_packed else ""
    return f"{standard}import halide_nb as hl\n" + ("import numpy as np\n" if tables else "")


def _ports(direction: str, ports: Sequence[Port]) -> str:
    def declarations() -> Iterator[s.Statement]:
        for port in ports:
            types = tuple(map(s.type_syntax, port.types))
            args: list[s.Syntax] = [s.Items(types) if types[1:] else types[0]]
            if port.dimensions is not None:
                args.append(s.Literal(port.dimensions))
            kind = "Scalar" if port.dimensions is None else "Buffer"
            yield s.Declare(port.name, s.library_call(direction + kind, *args))
        if ports:
            yield s.Blank()

    return PYTHON.statements(declarations(), INDENT)


def _table(table: Table) -> str:
    array = table.array
    if _is_packed(array):
        text = _packed(table.name, array)
    else:
        values = s.method_call(_NUMPY, "array", _listed(array), _dtype(array))
        buffer = s.library_call("Buffer", values, s.Literal(table.name))
        text = PYTHON.statements([s.Declare(table.name, buffer)])
    if any(table.data.mins):
        mins = s.Method("set_min", (s.Items(tuple(map(s.Literal, table.data.mins))),))
        text += PYTHON.statements([s.Chain(s.Name(table.name), (mins,))])
    return text


def _is_packed(array: NDArray[Any]) -> bool:
    return array.size > _LARGEST_LISTED_TABLE


def _dtype(array: NDArray[Any]) -> s.Syntax:
    # Halide 21 takes a uint64 array only under its other name.
    return s.Member(_NUMPY, "ulonglong" if array.dtype.name == "uint64" else array.dtype.name)


def _listed(array: NDArray[Any]) -> s.Syntax:
    if array.ndim > 1:
        return s.Items(tuple(map(_listed, array)))
    values = array.tolist()
    if array.dtype.kind == "f":
        type_ = make_type(TypeCode.FLOAT, 8 * array.itemsize, 1)
        values = [constants.shortest(const(type_, value)) for value in values]
    return s.Items(tuple(map(s.Literal, values)))


def _packed(name: str, array: NDArray[Any]) -> str:
    encoded = base64.b64encode(zlib.compress(array.tobytes())).decode()
    width = WIDTH - len(INDENT)
    rows = "".join(f"{INDENT}{encoded[i : i + width]}\n" for i in range(0, len(encoded), width))
    flat = s.method_call(_NUMPY, "frombuffer", s.Name(name), _dtype(array))
    shaped = s.method_call(flat, "reshape", *map(s.Literal, array.shape))
    buffer = s.library_call("Buffer", s.method_call(shaped, "copy"), s.Literal(name))
    unpack = f'{name} = zlib.decompress(base64.b64decode("""\n{rows}"""))\n'
    return unpack + PYTHON.statements([s.Declare(name, buffer)])
