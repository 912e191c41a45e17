"""Where Halide 21 puts each thing in a `.hlpipe`. Reading and writing both follow these tables.

A FlatBuffer knows a field by its position and an enumerator by its number, so the names are ours.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from flatbuffers import number_types

RELEASE, FORMAT = "21.0.0", "18.0.1"

SCALARS = {
    "bool": number_types.BoolFlags,
    "u8": number_types.Uint8Flags,
    "i32": number_types.Int32Flags,
    "i64": number_types.Int64Flags,
    "u64": number_types.Uint64Flags,
    "f64": number_types.Float64Flags,
}

BINARY = "Add Sub Mul Div Mod Min Max EQ NE LT LE GT GE And Or"

# Each takes one byte. The members that have counterparts here have their names.
_ENUMS = {
    "TypeCode": "INT UINT FLOAT HANDLE BFLOAT",
    "LoopKind": "Serial Parallel Vectorized Unrolled Extern GPUBlock GPUThread GPULane",
    "Partition": "Auto Never Always",
    "Device": "None Host Default_GPU CUDA OpenCL Metal Hexagon HexagonDma D3D12Compute Vulkan "
    "WebGPU",
    "Memory": "Auto Heap Stack Register GPUShared GPUTexture LockedCache VTCM AMXTile",
    "Tail": "RoundUp GuardWithIf Predicate PredicateLoads PredicateStores ShiftInwards "
    "ShiftInwardsAndBlend RoundUpAndBlend Auto",
    "Align": "AlignStart AlignEnd NoAlign Auto",
    "PrefetchBound": "Clamp GuardWithIf NonFaulting",
    "Callee": "image extern cpp_extern pure_extern func intrinsic pure_intrinsic",
    "Reshape": "split rename fuse",
    "Role": "pure unordered ordered",
    "Mangling": "Default C CPlusPlus",
    "Passed": "nothing func buffer expr image",
}

# Each takes two slots: a number that counts from 1, and a table. A member that `_TABLES` lacks
# is made only by Halide's lowering.
_UNIONS = {
    "Expr": f"Int UInt Float Text Cast Reinterpret {BINARY} Not Select Load Ramp Broadcast Let "
    "Call Variable Shuffle VectorReduce Undefined",
    "Stmt": "LetStmt Assert Produce For Store Provide Allocate Free Realize Block If Evaluate "
    "PrefetchStmt Acquire Fork Atomic Hoisted Undefined",
}

# Fields in order, as name:type. With no type, it is an Expr. * marks a vector, and ? a number
# that may be absent.
_TABLES = {
    "Pipeline": "funcs:*Func outputs:*str requirements:*Stmt order:*str parameters:*Parameter "
    "externals:*External buffers:*Buffer halide_version:str format_version:str",
    "Parameter": "defined:bool is_buffer:bool type:Type dimensions:i32 name:str alignment:i32 "
    "constraints:*Constraint memory:Memory value:?u64 default lowest highest estimate",
    "Constraint": "min extent stride min_estimate extent_estimate",
    "External": "is_buffer:bool type:Type dimensions:i32 name:str",
    "Buffer": "defined:bool name:str type:Type dimensions:i32 sides:*Side data:bytes",
    "Side": "min:i32 extent:i32 stride:i32",
    "Type": "code:TypeCode bits:u8 lanes:i32",
    "Func": "name:str origin:str types:*Type required_types:*Type required_dimensions:i32 "
    "vars:*str placement:Placement pure:Stage updates:*Stage debug_file:str buffers:*str "
    "extern_arguments:*ExternArgument extern_name:str mangling:Mangling extern_device:Device "
    "extern_proxy trace_loads:bool trace_stores:bool trace_realizations:bool trace_tags:*str "
    "no_profiling:bool frozen:bool",
    "ExternArgument": "passed:Passed func:i32 buffer:str expr image:str",
    "Placement": "store:Level compute:Level hoist:Level storage:*Storage bounds:*Bound "
    "estimates:*Bound wrappers:*Wrapper memory:Memory is_memoized:bool is_async:bool "
    "ring_buffer eviction_key",
    "Level": "func:str stage:i32 var:str is_rvar:bool locked:bool",
    "Storage": "var:str alignment bound fold forward:bool",
    "Bound": "var:str min extent modulus remainder",
    "Wrapper": "consumer:str func:i32",
    "Stage": "is_pure:bool predicate values:*Expr args:*Expr nest:Nest branches:*Branch source:str",
    "Branch": "condition stage:Stage failure:str",
    "Nest": "domain:*Span steps:*Step loops:*Loop prefetches:*Prefetch fusion:Fusion "
    "fused_pairs:*FusedPair touched:bool allows_races:bool is_atomic:bool overrides_test:bool",
    "Span": "var:str min extent",
    "Step": "old:str outer:str inner:str factor exact:bool tail:Tail reshape:Reshape",
    "Loop": "var:str kind:LoopKind device:Device role:Role partition:Partition",
    "Prefetch": "array:str at:str start:str offset strategy:PrefetchBound image:str",
    "Fusion": "level:Level vars:*str alignments:*Align",
    "FusedPair": "",  # Halide works these out again
    "Domain": "defined:bool spans:*Span predicate frozen:bool",
    "Assert": "condition message",
    "Int": "value:i64 type:Type",
    "UInt": "value:u64 type:Type",
    "Float": "value:f64 type:Type",
    "Text": "value:str",
    "Cast": "a type:Type",
    "Reinterpret": "a type:Type",
    **dict.fromkeys(BINARY.split(), "a b"),
    "Not": "a",
    "Select": "condition a b",
    "Let": "name:str value body",
    "Call": "name:str args:*Expr callee:Callee func:i32 component:i32 buffer:str image:str "
    "type:Type",
    "Variable": "name:str type:Type parameter:str buffer:str domain:Domain",
    "Undefined": "",
}


class Field(NamedTuple):
    name: str
    type: str
    slot: int  # of a union's table; its number is in the slot before
    is_vector: bool
    default: Any


ENUMS = {name: tuple(members.split()) for name, members in _ENUMS.items()}
UNIONS = {name: tuple(members.split()) for name, members in _UNIONS.items()}


def _default(spelling: str) -> object:
    if spelling.startswith("*"):
        return ()
    if spelling in ENUMS:
        return ENUMS[spelling][0]
    if spelling in SCALARS:
        return SCALARS[spelling].py_type()
    return {"str": "", "bytes": b""}.get(spelling)


def _fields(description: str) -> tuple[Field, ...]:
    fields, slot = [], -1
    for word in description.split():
        name, _, spelling = word.partition(":")
        type_ = spelling.lstrip("*?") or "Expr"
        slot += 2 if type_ in UNIONS else 1
        fields.append(Field(name, type_, slot, spelling.startswith("*"), _default(spelling)))
    return tuple(fields)


TABLES = {name: _fields(description) for name, description in _TABLES.items()}
_DEFAULTS = {name: {it.name: it.default for it in fields} for name, fields in TABLES.items()}


class Table:
    """One table, with its fields as attributes. An enumerator is its name, and an undefined
    expression is None."""

    def __init__(self, tag: str, /, **fields: object) -> None:
        assert fields.keys() <= _DEFAULTS[tag].keys(), fields
        self.tag = tag
        vars(self).update(_DEFAULTS[tag], **fields)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"A {self.tag} has no field {name}.")

    if TYPE_CHECKING:

        def __setattr__(self, name: str, value: object) -> None: ...


def tables_in(*roots: object) -> list[Table]:
    """All that are within these, in the order of their fields, and each after its parts."""
    found, pending = [], list(roots)
    while pending:
        if isinstance(item := pending.pop(), Table):
            found.append(item)
            pending.extend(vars(item).values())
        elif isinstance(item, tuple | list):
            pending.extend(item)
    return found[::-1]
