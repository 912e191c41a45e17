"""The saved file's fields, and their text.

Every later release must read what an earlier one wrote. So any change here needs a new
`FORMAT_VERSION`, a step in `parse` from the one before, and a sample of its own among the tests.
"""

import datetime
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import tomlkit
from msgspec import Meta
from tomlkit.exceptions import InvalidStringError
from tomlkit.items import String

from halide_nb.errors import HalideError

FORMAT, FORMAT_VERSION = "halide_nb exploration", 1

_Seconds = Annotated[float, Meta(gt=0, lt=1e9)]
_Coordinate = Annotated[int, Meta(ge=-(2**31), lt=2**31)]
_Count = Annotated[int, Meta(ge=0, lt=2**31)]


class _Table(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """An unknown field is refused, since the next save would drop it."""


class Measurement(_Table, frozen=True):
    best: _Seconds
    quartile: _Seconds
    median: _Seconds
    runs: _Count
    check: Literal["passed", "failed", "unchecked"]
    date: datetime.date
    compiler: str
    target: str
    machine: str
    host: str
    threads: _Count
    algorithm: str
    arguments: str


class Entry(_Table, frozen=True, kw_only=True):
    """A version."""

    name: str = ""
    algorithm: str
    text: str
    directives: str
    timings: tuple[Measurement, ...] = ()


class Box(_Table, frozen=True):
    extents: tuple[_Count, ...]
    mins: tuple[_Coordinate, ...] = ()


class Layout(Box, frozen=True, kw_only=True):
    type: str
    order: tuple[_Count, ...] = ()


class Definitions(_Table, frozen=True):
    digest: str
    text: str = ""
    estimates: str = ""
    func_numbers: dict[str, _Count] = {}


class Document(_Table, frozen=True, kw_only=True):
    target: str
    arguments: tuple[str, ...] = ()
    algorithm: Definitions
    parameters: dict[str, bool | int | float] = {}
    inputs: dict[str, Layout] = {}
    tables: dict[str, Layout] = {}
    outputs: dict[str, Box]
    versions: Annotated[tuple[Entry, ...], Meta(min_length=1)]
    data: dict[str, str] = {}


def read(path: Path) -> Document:
    try:
        return parse(path.read_bytes().decode("utf-8-sig"))
    except OSError as error:
        raise refusal(path, f"{error.strerror}.") from None
    except UnicodeDecodeError:
        raise refusal(path, "It is not UTF-8 text, as a saved exploration is.") from None
    except HalideError as error:
        raise refusal(path, error) from None


def refusal(path: Path, reason: object) -> HalideError:
    return HalideError(f"Cannot open {path}: {reason}")


def parse(text: str) -> Document:
    try:
        fields = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        kind = "damaged" if FORMAT in text else "not a saved exploration"
        raise HalideError(f"It is {kind}: {error}.") from None
    if fields.pop("format", None) != FORMAT:
        raise HalideError(f'It is not a saved exploration, which says format = "{FORMAT}".')
    version = fields.pop("format_version", None)
    if type(version) is not int or version < 1:
        raise HalideError("It is damaged: format_version is not a positive whole number.")
    if version > FORMAT_VERSION:
        raise HalideError(
            f"It has format version {version}, and this release of halide_nb reads up to "
            f"{FORMAT_VERSION}. Open it with a newer one."
        )
    # A file that is cut short between two lines is still TOML.
    if (end := fields.pop("end", None)) != {}:
        fault = "it is cut short, with no [end]" if end is None else "there are fields after [end]"
        raise HalideError(f"It is damaged: {fault}.")
    try:
        return msgspec.convert(fields, Document)
    except msgspec.ValidationError as error:
        raise HalideError(f"It is damaged: {str(error).replace('`$.', '`')}.") from None


def unparse(document: Document) -> str:
    fields = msgspec.to_builtins(document, builtin_types=[datetime.date])
    heading = {"format": FORMAT, "format_version": FORMAT_VERSION}
    return tomlkit.dumps(_readable(heading | fields | {"end": {}}))


def _readable(value: Any) -> Any:
    """Text of several lines is written as it is, a line for a line."""
    match value:
        case dict():
            return {key: _readable(it) for key, it in value.items()}
        case list() | tuple():
            return list(map(_readable, value))
        case str() if "\n" in value and "\r" not in value:
            try:
                literal = tomlkit.string(value, literal=True, multiline=True)
            except InvalidStringError:
                return value
            return String(literal.type, value, f"\n{value}", literal.trivia)  # TOML drops that \n
    return value
