"""Which instruction sets this processor has, by which a multi-target library chooses its code."""

from collections.abc import Callable

from halide_nb.runtime.native.dialect import (
    I32,
    I64,
    Registers,
    Struct,
    cpuid,
    either,
    per_target,
    stack,
    static,
    target_is,
    xgetbv,
)
from halide_nb.runtime.native.libc import Word, getauxval
from halide_nb.runtime.native.win32 import IsProcessorFeaturePresent
from halide_nb.target import TargetArch
from halide_nb.target.features import INSTRUCTIONS, instructions_of
from halide_nb.target.numbers import FEATURE_NUMBERS

# The words that describe a processor. On x86 they are results of cpuid, and XCR0.
_LEAF_1_ECX, _LEAF_7_EBX, _LEAF_7_ECX, _LEAF_7_EDX, _LEAF_7_1_EAX, _LEAF_7_1_EDX = range(6)
_EXTENDED_ECX, _SAVED_STATE, _WORDS = range(6, 9)
_HWCAP, _HWCAP2 = range(2)

_OSXSAVE = 1 << 27
_EXTENDED_LEAF = 0x80000001
_AT_HWCAP, _AT_HWCAP2 = 16, 26

# In each word, the bit for one of LLVM's instruction sets. A name that repeats needs every bit.
_X86_BITS = {
    _LEAF_1_ECX: "sse3:0 ssse3:9 fma:12 sse4.1:19 sse4.2:20 movbe:22 popcnt:23 avx:28 f16c:29",
    _LEAF_7_EBX: "bmi:3 avx2:5 bmi2:8 avx512f:16 avx512dq:17 avx512ifma:21 avx512cd:28 "
    "avx512bw:30 avx512vl:31",
    _LEAF_7_ECX: "avx512vbmi:1 avx512vbmi2:6 gfni:8 avx512vnni:11 avx512bitalg:12 "
    "avx512vpopcntdq:14",
    _LEAF_7_EDX: "avx512vp2intersect:8 avx512fp16:23",
    _LEAF_7_1_EAX: "avxvnni:4 avx512bf16:5",
    _LEAF_7_1_EDX: "avx10.1:19 egpr:21 push2pop2:21 ppx:21 ndd:21",
    _EXTENDED_ECX: "lzcnt:5 fma4:16",
    _SAVED_STATE: "avx:1 avx:2 avx512f:5 avx512f:6 avx512f:7 egpr:19",
}
_ARM_64_BITS = {
    _HWCAP: "v8.1a:8 fullfp16:9 fullfp16:10 v8.1a:12 v8.3a:13 v8.3a:14 v8.3a:15 v8.2a:16 "
    "dotprod:20 sve:22 v8.4a:26 v8.4a:27",
    _HWCAP2: "sve2:1 v8.5a:7 v8.5a:8 v8.6a:13 v8.6a:14 v8.7a:31 v8.9a:34 v8.8a:43",
}
_ARM_32_BITS = {_HWCAP: "fullfp16:22 fullfp16:23 dotprod:24", _HWCAP2: "v8a:4"}
_RISCV_BITS = {_HWCAP: "v:21"}

# As Linux would give them. Every Mac has Armv8.4-A with half floats, and not every iPhone.
_MAC_HWCAP = sum(1 << bit for bit in (8, 9, 10, 12, 13, 14, 15, 16, 20, 26, 27))
_WINDOWS_FEATURES = (43, 20, 46, 22)  # Pairs of Windows' number and the bit: dotprod, sve.


def _requirements(arch: TargetArch, bits: dict[int, str]) -> tuple[int, ...]:
    """Rows of a feature's number, a word, and the bits that the feature needs in that word."""
    rows: list[int] = []
    for feature in INSTRUCTIONS[arch]:
        needed = instructions_of(arch, [feature])
        for word, listed in bits.items():
            pairs = [pair.split(":") for pair in listed.split()]
            if mask := sum({1 << int(bit) for name, bit in pairs if name in needed}):
                rows += FEATURE_NUMBERS[feature], word, mask
    return tuple(rows)


_X86 = _requirements(TargetArch.X86, _X86_BITS)
_ARM_64 = _requirements(TargetArch.ARM, _ARM_64_BITS)
_ARM_32 = _requirements(TargetArch.ARM, _ARM_32_BITS)
_RISCV = _requirements(TargetArch.RISCV, _RISCV_BITS)

Handler = Callable[[I32, Word], I32]


class Handlers(Struct):
    can_use: Handler


_handlers = static(Handlers)


def halide_can_use_target_features(count: I32, features: Word) -> I32:
    """0 if the processor is known to lack one of the features, whose bits are in `count` words."""
    return either(_handlers.can_use, halide_default_can_use_target_features)(count, features)


def halide_set_custom_can_use_target_features(handler: Handler) -> Handler:
    previous = either(_handlers.can_use, halide_default_can_use_target_features)
    _handlers.can_use = handler
    return previous


def halide_default_can_use_target_features(count: I32, features: Word) -> I32:
    if target_is("wasm"):  # A module with an unknown instruction would not have loaded.
        return 1
    words = stack(Word, _WORDS)
    _describe(words)
    size = per_target(x86=len(_X86), arm_64=len(_ARM_64), arm_32=len(_ARM_32), riscv=len(_RISCV))
    for row in range(size // 3):
        number = _requirement(3 * row)
        is_wanted = number >> 6 < count and features[number >> 6].value >> (number & 63) & 1
        if is_wanted and _requirement(3 * row + 2) & ~words[_requirement(3 * row + 1)].value:
            return 0
    return 1


def _requirement(at: I64) -> I64:
    return per_target(x86=_X86[at], arm_64=_ARM_64[at], arm_32=_ARM_32[at], riscv=_RISCV[at])


def _describe(words: Word) -> None:
    if target_is("x86"):
        _describe_x86(words)
    elif target_is("linux"):
        words[_HWCAP].value = getauxval(_AT_HWCAP)
        words[_HWCAP2].value = getauxval(_AT_HWCAP2)
    elif target_is("windows"):
        for i in range(len(_WINDOWS_FEATURES) // 2):
            if IsProcessorFeaturePresent(_WINDOWS_FEATURES[2 * i]):
                words[_HWCAP].value |= 1 << _WINDOWS_FEATURES[2 * i + 1]
    elif not target_is("ios"):
        words[_HWCAP].value = _MAC_HWCAP


def _describe_x86(words: Word) -> None:
    registers = stack(Registers)
    highest_leaf = _ask(registers, 0, 0).eax
    words[_LEAF_1_ECX].value = _ask(registers, 1, 0).ecx
    words[_EXTENDED_ECX].value = _ask(registers, _EXTENDED_LEAF, 0).ecx
    if highest_leaf >= 7:
        words[_LEAF_7_EBX].value = _ask(registers, 7, 0).ebx
        words[_LEAF_7_ECX].value = registers.ecx
        words[_LEAF_7_EDX].value = registers.edx
        words[_LEAF_7_1_EAX].value = _ask(registers, 7, 1).eax
        words[_LEAF_7_1_EDX].value = registers.edx
    if words[_LEAF_1_ECX].value & _OSXSAVE:
        registers.ecx = 0
        xgetbv(registers)
        # macOS saves the AVX-512 registers only once a thread has used them.
        words[_SAVED_STATE].value = registers.eax | per_target(osx=0xE0, other=0)


def _ask(registers: Registers, leaf: I64, subleaf: I64) -> Registers:
    registers.eax = leaf
    registers.ecx = subleaf
    cpuid(registers)
    return registers
