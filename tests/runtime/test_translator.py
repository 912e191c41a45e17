"""Where the dialect's words are not Python's integers, and where it refuses."""

import itertools

import pytest

from halide_nb.errors import InternalError
from halide_nb.runtime.native.dialect import I32, I64, U8, bit_length
from tests.runtime.building import compiled


def mixture(a: I64, b: I64) -> I64:
    total = 0
    for i in range(a):
        if i == b or not -2 < b <= 5:
            continue
        if i > 6 and b:
            break
        total += (i << 3 ^ ~b) if i & 1 else min(i, b) * max(-i, b >> 1)
    while total > 20:
        total -= 7
    return total + (a < b) + (not a)


def test_control_flow_means_what_it_does_in_python():
    native = compiled(mixture)
    for a, b in itertools.product(range(-3, 10), repeat=2):
        assert native(a, b) == mixture(a, b)


def narrow(byte: U8, signed: I32) -> I32:
    return (byte + signed) // 2 + (1 << 32)


def test_words_convert_at_the_edges_and_division_truncates():
    assert compiled(narrow)(200, -207) == -3


def length(word: I64) -> I64:
    return bit_length(word)


def test_bit_length():
    assert [*map(compiled(length), (0, 1, 256, -1))] == [0, 1, 9, 64]


def listy(a: I64) -> I64:
    return [a]


def test_other_python_is_refused_with_its_line():
    with pytest.raises(InternalError, match=r"test_translator.py:\d+: .* lacks `\[a\]`"):
        compiled(listy)
