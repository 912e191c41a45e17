"""From bytes that anyone may have written to Tables.

An offset in a FlatBuffer only leads forward, so nothing can loop, but many may lead to one place.
Each visit is therefore charged the bytes that it would take unshared, out of the file's size.
"""

from __future__ import annotations

import contextlib
import re
import struct
from typing import Any

import flatbuffers
from flatbuffers import packer

from halide_nb.errors import HalideError
from halide_nb.language.hlpipe import layout
from halide_nb.language.hlpipe.layout import ENUMS, SCALARS, TABLES, UNIONS, Field, Table

_OFFSET_BYTES = 4
_VERSION = re.compile(r"\d{1,4}\.\d{1,4}\.\d{1,4}", re.ASCII)


def damaged(cause: str) -> HalideError:
    return HalideError(f"it is damaged: {cause}.")


def lacking(feature: str) -> HalideError:
    return HalideError(f"it uses {feature}, which halide_nb lacks.")


def decode(data: bytes) -> Table:
    """The Pipeline. A field that holds a table always has one, unless it is a union."""
    if not data:
        raise HalideError("it is empty.")
    try:
        return _Decoder(data).pipeline()
    except struct.error:
        raise _cut_short() from None
    except UnicodeDecodeError:
        raise damaged("a name in it is not UTF-8") from None


def _cut_short() -> HalideError:
    return HalideError("it is truncated or damaged: a part of it lies beyond its end.")


def _check_versions(texts: list[str]) -> None:
    if len(texts) != 2 or not all(_VERSION.fullmatch(text) for text in texts):
        raise HalideError("it does not start as a serialized pipeline does, with a version.")
    release, format_ = texts
    # Releases have changed the layout and kept the format's number.
    found, ours = (int(it.partition(".")[0]) for it in (release, layout.RELEASE))
    if found != ours:
        age = "newer" if found > ours else "older"
        raise HalideError(
            f"it is from Halide {release}, which is {age} than halide_nb reads. "
            f"Write it with Halide {ours}."
        )
    if format_ != layout.FORMAT:
        raise HalideError(f"it has the format {format_}, and halide_nb reads {layout.FORMAT}.")


class _Decoder:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._budget = len(data)
        self._pending: list[tuple[Table, int]] = []
        self._vtables: dict[tuple[str, int], list[tuple[Field, int, int]]] = {}

    def pipeline(self) -> Table:
        _check_versions(self._versions())  # The rest may mean something else in another one.
        root = self._table("Pipeline", self._follow(0))
        while self._pending:
            self._fill(*self._pending.pop())
        return root

    def _versions(self) -> list[str]:
        """Halide writes no mark of the format, so only these tell its files from others."""
        with contextlib.suppress(struct.error, UnicodeDecodeError, HalideError):
            position = self._follow(0)
            last = self._present("Pipeline", position)[-2:]
            return [self._item("str", position + at) for _, at, _ in last if at]
        return []

    def _charge(self, size: int) -> None:
        self._budget -= size
        if self._budget < 0:
            raise damaged("its parts overlap, and hold more than the file does")

    def _follow(self, position: int) -> int:
        self._charge(_OFFSET_BYTES)
        distance: int = packer.uoffset.unpack_from(self._data, position)[0]
        return position + distance

    def _table(self, tag: str, position: int) -> Table:
        self._pending.append((table := Table(tag), position))
        return table

    def _present(self, tag: str, position: int) -> list[tuple[Field, int, int]]:
        """The fields of a table, each with its offset and that of a union's number, or 0."""
        vtable = position - packer.soffset.unpack_from(self._data, position)[0]
        if not 0 <= vtable < len(self._data):
            raise _cut_short()
        if (tag, vtable) not in self._vtables:
            offset = flatbuffers.Table(self._data, position).Offset
            self._vtables[tag, vtable] = [
                (it, offset(4 + 2 * it.slot), offset(2 + 2 * it.slot) if it.type in UNIONS else 0)
                for it in TABLES[tag]
            ]
        return self._vtables[tag, vtable]

    def _fill(self, table: Table, position: int) -> None:
        for field, at, number_at in self._present(table.tag, position):
            type_ = field.type
            value: object
            if not at or (type_ in UNIONS and not number_at):
                if type_ in TABLES and not field.is_vector:
                    raise damaged(f"a {table.tag} has no {field.name}")
                continue
            if field.is_vector:
                value = self._vector(type_, position + at, position + number_at)
            elif type_ in UNIONS:
                value = self._member(type_, position + at, position + number_at)
            else:
                value = self._item(type_, position + at)
            setattr(table, field.name, value)

    def _span(self, position: int, item_bytes: int) -> range:
        """Where the items of a vector are."""
        start = self._follow(position) + _OFFSET_BYTES
        count = packer.uoffset.unpack_from(self._data, start - _OFFSET_BYTES)[0]
        if start + count * item_bytes > len(self._data):
            raise _cut_short()
        if item_bytes == 1:  # an offset is charged when it is followed
            self._charge(count)
        return range(start, start + count * item_bytes, item_bytes)

    def _vector(self, type_: str, position: int, numbers_position: int) -> tuple[Any, ...]:
        places = self._span(position, 1 if type_ in ENUMS else _OFFSET_BYTES)
        if type_ not in UNIONS:
            return tuple([self._item(type_, place) for place in places])
        numbers = self._span(numbers_position, 1)
        if len(numbers) != len(places):
            raise damaged(f"a list of {type_}s has two lengths")
        return tuple([self._member(type_, *pair) for pair in zip(places, numbers, strict=True)])

    def _member(self, union: str, position: int, number_position: int) -> Table | None:
        tag = self._choice(union, UNIONS[union], number_position, first=1)
        if tag not in TABLES:
            raise lacking(f"the {union} {tag} of lowered code")
        target = self._follow(position)
        return None if tag == "Undefined" else self._table(tag, target)

    def _choice(self, name: str, members: tuple[str, ...], position: int, first: int = 0) -> str:
        number: int = packer.uint8.unpack_from(self._data, position)[0]
        if not 0 <= number - first < len(members):
            raise damaged(f"no {name} has the number {number}")
        return members[number - first]

    def _item(self, type_: str, position: int) -> Any:
        if type_ in TABLES:
            return self._table(type_, self._follow(position))
        if type_ in SCALARS:
            return SCALARS[type_].packer_type.unpack_from(self._data, position)[0]
        if type_ in ENUMS:
            return self._choice(type_, ENUMS[type_], position)
        places = self._span(position, 1)
        contents = self._data[places.start : places.stop]
        return contents.decode() if type_ == "str" else contents
