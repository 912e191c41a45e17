"""Checks on the numbers and conditions that directives are given."""

from halide_nb.ir.expr import READS_MEMORY, Const, Expr, Param, Shape
from halide_nb.ir.origin import Source
from halide_nb.program.diagnostics import refusal
from halide_nb.program.naming import plain_name


def require_uniform(value: Expr, what: str, source: Source | None, may_read: bool = False) -> None:
    """Refuse a value that is not known as soon as the pipeline has its arguments."""
    varying = [plain_name(v.name) for v in value.free if not isinstance(v, Param | Shape)]
    if varying or (value.traits & READS_MEMORY and not may_read):
        cause = f"depends on {min(varying)}" if varying else "reads a Func or an image"
        raise refusal(f"{what} {cause}, but may use only Params and the shapes of buffers.", source)


def require_integer(value: Expr, what: str, source: Source | None) -> None:
    """Refuse a value that is not a uniform integer."""
    if not value.type.is_integer or value.type.is_bool:
        raise refusal(f"{what} must be an integer, not a {value.type}.", source)
    require_uniform(value, what, source)


def require_positive(value: Expr, what: str, source: Source | None) -> None:
    """Refuse a value that is not a uniform integer, or is a constant below one."""
    if isinstance(value, Const) and value.value < 1:
        raise refusal(f"{what} must be positive, not {value.value}.", source)
    require_integer(value, what, source)
