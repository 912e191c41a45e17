"""Static libraries: `ar` archives with an index of symbols, and no dates or owners.

GNU's layout serves ELF, COFF and WebAssembly linkers, and BSD's serves Apple's.
"""

from __future__ import annotations

import itertools
import struct
from collections.abc import Sequence
from typing import NamedTuple

from halide_nb.target import Target, TargetOS

_MAGIC = b"!<arch>\n"


class Member(NamedTuple):
    name: str
    contents: bytes
    symbols: Sequence[str]  # those that it defines, before any prefix that the platform adds


def archive(members: Sequence[Member], target: Target) -> bytes:
    is_apple = target.os in (TargetOS.OSX, TargetOS.IOS)
    return _MAGIC + (_bsd(members) if is_apple else _gnu(members))


def _entry(name: str, contents: bytes) -> bytes:
    header = f"{name:<16}{0:<12}{0:<6}{0:<6}{644:<8}{len(contents):<10}`\n"
    return header.encode() + contents + b"\n" * (len(contents) % 2)


def _starts(pieces: Sequence[bytes], first: int = 0) -> list[int]:
    return list(itertools.accumulate(map(len, pieces), initial=first))


def _gnu(members: Sequence[Member]) -> bytes:
    names = [f"{member.name}/\n".encode() for member in members]
    entries = [
        _entry(f"/{at}", it.contents) for it, at in zip(members, _starts(names), strict=False)
    ]
    name_table = _entry("//", b"".join(names))
    owners = [index for index, member in enumerate(members) for _ in member.symbols]
    symbols = "".join(f"{name}\0" for member in members for name in member.symbols).encode()

    def index(starts: Sequence[int]) -> bytes:
        numbers = [len(owners), *(starts[owner] for owner in owners)]
        return _entry("/", struct.pack(f">{len(numbers)}I", *numbers) + symbols)

    first = len(_MAGIC) + len(index(_starts(entries))) + len(name_table)
    return index(_starts(entries, first)) + name_table + b"".join(entries)


def _padded(data: bytes, before: int = 0) -> bytes:
    return data + bytes(-(before + len(data)) % 8)


def _bsd_entry(name: str, contents: bytes) -> bytes:
    """The name follows the header, padded so that the contents are aligned to 8 bytes."""
    stored_name = _padded(name.encode(), before=len(_entry("", b"")))
    return _entry(f"#1/{len(stored_name)}", stored_name + _padded(contents))


def _bsd(members: Sequence[Member]) -> bytes:
    entries = [_bsd_entry(member.name, member.contents) for member in members]
    owned = sorted(
        (f"_{name}\0".encode(), at) for at, it in enumerate(members) for name in it.symbols
    )
    names = [name for name, _ in owned]
    strings = _padded(b"".join(names))

    def index(starts: Sequence[int]) -> bytes:
        pairs = zip(_starts(names), (starts[owner] for _, owner in owned), strict=False)
        numbers = [8 * len(owned), *itertools.chain(*pairs), len(strings)]
        return _bsd_entry("__.SYMDEF SORTED", struct.pack(f"<{len(numbers)}I", *numbers) + strings)

    first = len(_MAGIC) + len(index(_starts(entries)))
    return index(_starts(entries, first)) + b"".join(entries)
