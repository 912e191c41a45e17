"""What an instruction asks of a processor core. It reads x86 in Intel syntax, and AArch64."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple


class Demand(NamedTuple):
    """For one instruction, or summed over many."""

    instructions: float = 0
    integer: float = 0
    """Operations on general registers."""
    vector: float = 0
    """Operations on vector registers, which hold scalar floats too."""
    loads: float = 0
    """In units of a load that stays within a cache line."""
    stores: float = 0
    blocking: float = 0
    """Cycles in dividers and calls, which are not pipelined."""
    gathered: float = 0
    """Lanes that are loaded or stored one by one."""
    stacked: float = 0
    """Moves of a vector register to or from a fixed place on the stack."""


_VECTOR = re.compile(r"\b(?:[xyz]mm|[vqdsk])\d")
_FRAME = re.compile(r"\[(?:rsp|sp)(?: \+ \d+|, #\d+)?\]")
_MOVE = re.compile(r"v?mov(?!m)|v?p?broadcast|kmov|ld|st|push|pop")
_LANE_MOVE = re.compile(r"v?pinsr|v?insertps|v?pextr|v?extractps")
_MULTIPLY = re.compile(r"vf|v?p?mul|v?pmadd|vpdp|fm|i?mul")
_NO_ARITHMETIC = re.compile(r"j|b$|b\.|[ct]bn?z|ret|nop|vzero|prefetch")
_LANES = {"zmm": 16, "ymm": 8, "xmm": 4}
_BLOCKING_CYCLES = (
    (re.compile(r"call|blr?$"), 25.0),
    (re.compile(r"lock|xchg|ld(add|ax)|cas"), 20.0),
    (re.compile(r"[isu]?div$"), 10.0),
    (re.compile(r"[vf]?(div|sqrt)"), 4.0),
)
# A vector that is not aligned may straddle two cache lines, and then counts twice.
_STRADDLING = {"zmmword": 0.9, "ymmword": 0.45, "xmmword": 0.2}


@lru_cache(maxsize=1 << 15)
def demand_of(instruction: str) -> Demand:
    """`instruction` is a line of assembly."""
    mnemonic, _, operands = instruction.strip().partition(" ")
    is_vector = bool(_VECTOR.search(operands))
    if "gather" in mnemonic or "scatter" in mnemonic:
        lanes = max(count for register, count in _LANES.items() if register in operands)
        lanes //= 2 if "q" in mnemonic[-3:] or mnemonic.endswith("pd") else 1
        return Demand(instructions=1, gathered=lanes * (2 if "scatter" in mnemonic else 1))
    is_move, accesses = bool(_MOVE.match(mnemonic)), "[" in operands and mnemonic != "lea"
    is_store = mnemonic.startswith("st") or (
        "ptr [" in operands.partition(",")[0] and not mnemonic.startswith(("cmp", "test", "pref"))
    )
    is_stacked = is_vector and accesses and bool(_FRAME.search(operands))
    size = accesses * 1.0
    if accesses and not is_stacked and "rip" not in operands:
        size += next((extra for word, extra in _STRADDLING.items() if word in operands), 0)
    computes = not is_move and not _NO_ARITHMETIC.match(mnemonic)
    # Fewer units multiply than add.
    operations = computes * (1.5 if _MULTIPLY.match(mnemonic) else 1.0)
    return Demand(
        instructions=1,
        integer=operations * (not is_vector),
        vector=operations * is_vector,
        loads=size * (not is_store) * (1 if is_vector else 0.5),
        stores=size * is_store,
        blocking=next((cycles for kind, cycles in _BLOCKING_CYCLES if kind.match(mnemonic)), 0),
        gathered=bool(_LANE_MOVE.match(mnemonic)) * 1.0,
        stacked=is_stacked * 1.0,
    )
