"""Runs a PTX kernel, with an element of each NumPy array for each thread.

The threads that are furthest behind go first. An access that is unaligned or out of bounds is an
error, and so is a barrier or a shuffle that some of its threads do not reach.
"""

import math
import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tests.cuda.stand_in.operations import bits_of, compute, size_of, typed, types_in

_FUNCTION = re.compile(r"\.(?:entry|func\s+\([^)]*\)) (\w+)\s*\(([^)]*)\)([^;{]*)\{(.*?)\n\}", re.S)
_STATEMENT = re.compile(r"(\$\w+):|(?:@(!?)(%\w+)\s+)?([.a-z][\w.]*)([^;]*);")
_OPERAND = re.compile(r"\{[^}]*\}|\([^)]*\)|[^,\s]+")
_WINDOWS = {"shared": 1 << 56, "local": 2 << 56, "global": 1 << 60}  # of generic addresses
_GARBAGE, _DONE, _WARP = 0xABABABABABABABAB, 1 << 30, 32


class Budget:
    """Of instructions. Once it is spent, kernels end early."""

    left = math.inf


class _Instruction(NamedTuple):
    guard: str | None
    is_negated: bool
    words: list[str]
    operands: list[str]


class _Function(NamedTuple):
    parameters: list[str]
    directives: str
    code: list[_Instruction]
    labels: dict[str, int]


@lru_cache(maxsize=64)
def _parse(ptx):
    """The kernel has the name "" too."""
    functions = {}
    for found in _FUNCTION.finditer(ptx):
        name, parameters, directives, body = found.groups()
        code, labels = [], {}
        for label, negation, guard, opcode, rest in _STATEMENT.findall(body):
            if label:
                labels[label] = len(code)
            elif not opcode.startswith("."):
                operands = _OPERAND.findall(rest)
                code.append(_Instruction(guard, bool(negation), opcode.split("."), operands))
        names = [it.split()[-1] for it in parameters.split(",") if it.strip()]
        is_kernel = found[0].startswith(".entry")
        functions["" if is_kernel else name] = _Function(names, directives, code, labels)
    return functions


def run_kernel(ptx, blocks, threads, shared_bytes, parameters, memory, is_allocated):
    kernel = _parse(ptx)[""]
    limit = [int(it) for it in re.findall(r"\d+", kernel.directives)]
    if "reqntid" in kernel.directives:
        assert [*limit, 1, 1][:3] == threads
    assert math.prod(threads) <= math.prod(limit)
    grid = _Grid(ptx, blocks, threads, shared_bytes, memory, is_allocated)
    with np.errstate(all="ignore"):
        grid.run(kernel, [parameters[at] for at in range(len(kernel.parameters))], grid.everyone)


class _Grid:
    def __init__(self, ptx, blocks, threads, shared_bytes, memory, is_allocated):
        self.functions, self.size = _parse(ptx), math.prod(threads)
        self.everyone = np.arange(math.prod(blocks) * self.size)
        self.block, self.thread = divmod(self.everyone, self.size)
        self.registers = {"shared": np.zeros(len(self.everyone), np.uint64)}
        for name, index, shape in (("ctaid", self.block, blocks), ("tid", self.thread, threads)):
            for letter, place in zip("zyx", np.unravel_index(index, shape[::-1]), strict=True):
                self.registers[f"%{name}.{letter}"] = place.astype(np.uint64)
        self.registers["%laneid"] = (self.thread % _WARP).astype(np.uint64)
        self.sizes = {"shared": shared_bytes, "local": 0}
        for name, size in re.findall(r"(__local_depot\d+)\[(\d+)\]", ptx):
            self.registers[name], self.sizes["local"] = self.registers["shared"], int(size)
        self.owners = {"shared": self.block, "local": self.everyone}
        self.strides = {space: -(-size // 16) * 16 for space, size in self.sizes.items()}
        self.is_allocated, self.memory = is_allocated, {"global": memory}
        for space, owners in self.owners.items():
            self.memory[space] = np.full((owners[-1] + 1) * self.strides[space], 0xEF, np.uint8)

    def run(self, function, arguments, threads):
        """Gives what the function returns."""
        frame = _Frame(self)
        for name, value in zip(function.parameters, arguments, strict=True):
            frame.write(name, threads, value)
        place = np.full(len(self.everyone), _DONE)
        place[threads] = 0
        is_waiting = np.zeros(len(place), bool)
        while place.min() < _DONE and Budget.left > 0:
            if (at := place[~is_waiting].min(initial=_DONE)) < _DONE:
                active = np.flatnonzero((place == at) & ~is_waiting)
                self._advance(function, frame, at, active, place, is_waiting)
            else:
                self._meet(function, frame, place, is_waiting)
        return frame.read("func_retval0", threads) if "func_retval0" in frame.registers else 0

    def _advance(self, function, frame, at, active, place, is_waiting):
        """Run to the next branch, or to where threads must meet."""
        while True:
            guard, is_negated, words, operands = function.code[at]
            chosen = active[(frame.read(guard, active) != 0) != is_negated] if guard else active
            if words[0] in ("bar", "barrier", "shfl"):
                assert not guard
                place[active], is_waiting[active] = at, True
                return
            at, Budget.left = at + 1, Budget.left - 1
            if words[0] in ("bra", "ret", "exit"):
                place[active] = at
                place[chosen] = function.labels[operands[0]] if operands else _DONE
                return
            frame.execute(words, operands, chosen)
            if at in function.labels.values():
                place[active] = at
                return

    def _meet(self, function, frame, place, is_waiting):
        """Shuffles go first, since another warp may be at a barrier that comes after."""
        places = [at for at in np.unique(place) if at < _DONE]
        shuffles = [at for at in places if function.code[at].words[0] == "shfl"]
        for at in shuffles or places:
            active = np.flatnonzero(place == at)
            if shuffles:
                self._shuffle(function.code[at], frame, active, place == at)
            else:
                assert np.isin(np.bincount(self.block[active]), (0, self.size)).all(), "A barrier."
            place[active], is_waiting[active] = at + 1, False

    def _shuffle(self, instruction, frame, active, is_here):
        assert instruction.words == ["shfl", "sync", "idx", "b32"]
        result, value, *rest = instruction.operands
        wanted, control, members = (frame.read(it, active).astype(np.int64) for it in rest)
        lane = self.thread[active] % _WARP
        segment = control >> 8 & 31
        source = lane & segment | wanted & 31 & ~segment
        source = np.where(source <= lane & segment | control & 31 & ~segment, source, lane)
        assert (members >> lane & members >> source & 1).all(), "A shuffle outside its mask."
        for member in range(_WARP):
            is_named = members >> member & 1 != 0
            assert (self.thread[active] - lane + member < self.size)[is_named].all()
            assert is_here[(active - lane + member)[is_named]].all(), "A shuffle lacks a lane."
        frame.write(result, active, frame.read(value, active - lane + source))

    def locate(self, words, address, threads, size):
        """The memory as elements of that size, and each thread's place in it."""
        space = next((word for word in words if word in _WINDOWS), None)
        if space in (None, "global"):
            space = space or next(it for it in _WINDOWS if address[0] >> 56 == _WINDOWS[it] >> 56)
            address = address - _WINDOWS[space]
        assert not (address % size).any(), "An unaligned access."
        if space == "global":
            assert (self.is_allocated[address] & self.is_allocated[address + (size - 1)]).all()
            return self.memory[space], address.astype(np.int64)
        # Memory comes in words, and a narrow atomic update takes the whole of one.
        assert (address <= -(-self.sizes[space] // 4) * 4 - size).all(), f"Outside {space} memory."
        start = self.owners[space][threads] * self.strides[space]
        return self.memory[space], start + address.astype(np.int64)


class _Frame:
    def __init__(self, grid):
        self.grid, self.registers = grid, dict(grid.registers)

    def read(self, operand, threads):
        if operand in self.registers:
            return self.registers[operand][threads]
        if operand[0] == "%":
            value = _GARBAGE
        elif operand.startswith(("0f", "0d")):
            value = int(operand[2:], 16)
        else:
            value = int(operand.removesuffix("U"), 0)
        return np.full(len(threads), value % (1 << 64), np.uint64)

    def write(self, name, threads, value):
        if name not in self.registers:
            self.registers[name] = np.full(len(self.grid.everyone), _GARBAGE, np.uint64)
        self.registers[name][threads] = value

    def execute(self, words, operands, threads):
        if not len(threads) or words[0] in ("membar", "fence"):
            return
        result, *inputs = operands
        match words:
            case ["call", *_]:
                arguments = [self.read(it, threads) for it in _parts(inputs[1])]
                returned = self.grid.run(self.grid.functions[inputs[0]], arguments, threads)
                self.write(result[1:-1], threads, returned)
            case ["ld", "param", type_]:
                self.write(result, threads, _cut(self.read(inputs[0][1:-1], threads), type_))
            case ["st", "param", _]:
                self.write(result[1:-1], threads, self.read(inputs[0], threads))
            case ["ld" | "st" | "atom" | "red", *_]:
                self._access(words, operands, threads)
            case ["cvta", *_]:
                window = _WINDOWS[words[-2]] * (words[-2] != "global")
                address = self.read(inputs[0], threads)
                self.write(result, threads, address - window if "to" in words else address + window)
            case ["mov", type_] if "{" in result + inputs[0]:
                self._pack(size_of(type_), _parts(result), _parts(inputs[0]), threads)
            case _:
                self.write(
                    result, threads, compute(words, [self.read(it, threads) for it in inputs])
                )

    def _pack(self, size, results, inputs, threads):
        parts = [typed(self.read(it, threads), f"b{8 * size // len(inputs)}") for it in inputs]
        whole = np.stack(parts, axis=1).view(f"u{size // len(results)}")
        for name, part in zip(results, whole.T, strict=True):
            self.write(name, threads, part)

    def _access(self, words, operands, threads):
        where = next(it for it in operands if it[0] == "[")
        base, _, offset = where[1:-1].partition("+")
        address = self.read(base, threads) + self.read(offset or "0", threads)
        type_, names = types_in(words)[-1], _parts(operands[words[0] == "st"])
        size = size_of(type_)
        memory, start = self.grid.locate(words, address, threads, size * len(names))
        elements, index = memory.view(f"u{size}"), start // size
        if words[0] in ("atom", "red"):
            inputs = [self.read(it, threads) for it in operands[operands.index(where) + 1 :]]
            old = _update(words[-2], type_, elements, index, inputs)
            self.write(names[0], threads, old)
        for at, name in enumerate(names):
            if words[0] == "ld":
                self.write(name, threads, _cut(elements[index + at], type_))
            elif words[0] == "st":
                elements[index + at] = self.read(name, threads)


def _update(name, type_, elements, index, inputs):
    """In rounds, in each of which one thread updates each place."""
    old, pending = np.zeros(len(index), np.uint64), np.arange(len(index))
    while len(pending):
        _, first = np.unique(index[pending], return_index=True)
        turn, pending = pending[first], np.delete(pending, first)
        old[turn] = seen = elements[index[turn]].astype(np.uint64)
        given = [it[turn] for it in inputs]
        if name == "cas":
            elements[index[turn]] = np.where(seen == _cut(given[0], type_), given[1], seen)
        else:
            elements[index[turn]] = compute([name, type_], [seen, *given])
    return old


def _cut(bits, type_):
    return bits_of(typed(bits, type_))


def _parts(operand):
    return [it.strip() for it in operand.strip("{}()").split(",")]
