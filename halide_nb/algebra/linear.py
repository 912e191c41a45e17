"""Linear forms: sums of multiples of opaque atoms, in the integer types that never wrap."""

from halide_nb.ir.expr import READS_MEMORY, Const, Expr, Linear, const, linear
from halide_nb.ir.types import Type

Terms = dict[Expr, int]
"""The coefficient of each atom."""


def is_index(expr: Expr) -> bool:
    """Whether this is arithmetic on coordinates, to which the laws of the integers apply.

    Values read from memory are left out: their overflow is undefined too, but people hash them.
    """
    return expr.type.never_wraps and not expr.traits & READS_MEMORY


def int_value(expr: Expr) -> int | None:
    return int(expr.value) if type(expr) is Const and expr.type.is_integer else None


def accumulate(terms: Terms, expr: Expr, scale: int = 1) -> int:
    """Add `scale * expr` to `terms`, except for its constant part, which is returned."""
    if type(expr) is Linear:
        for atom, coefficient in zip(expr.args, expr.coefficients, strict=True):
            if total := terms.get(atom, 0) + coefficient * scale:
                terms[atom] = total
            else:
                terms.pop(atom, None)
        return expr.constant * scale
    if type(expr) is Const:
        return int(expr.value) * scale
    if total := terms.get(expr, 0) + scale:
        terms[expr] = total
    else:
        terms.pop(expr, None)
    return 0


def split(expr: Expr) -> tuple[Terms, int]:
    if type(expr) is Linear:
        return dict(zip(expr.args, expr.coefficients, strict=True)), expr.constant
    if type(expr) is Const:
        return {}, int(expr.value)
    return {expr: 1}, 0


def _order(atom: Expr) -> tuple[int, int]:
    return atom.newest, atom.form


def join(type_: Type, terms: Terms, constant: int = 0) -> Expr:
    """The node for a linear form. Its terms go from the outermost loop's to the innermost's."""
    if not terms:
        return const(type_, constant)
    if len(terms) == 1:
        atoms, coefficients = tuple(terms), tuple(terms.values())
        if constant == 0 and coefficients[0] == 1:
            return atoms[0]
    else:
        atoms = tuple(sorted(terms, key=_order))
        coefficients = tuple([terms[atom] for atom in atoms])
    highest = type_.highest
    if abs(constant) > highest or max(coefficients) > highest or min(coefficients) < -highest:
        constant = type_.wrap(constant)
        coefficients = tuple(map(type_.wrap, coefficients))
        if 0 in coefficients:
            kept = {atom: c for atom, c in zip(atoms, coefficients, strict=True) if c}
            return join(type_, kept, constant)
    return linear(atoms, coefficients, constant)


def offset(expr: Expr, amount: int) -> Expr:
    """`expr + amount`."""
    if amount == 0:
        return expr
    if type(expr) is Linear and 0 < abs(expr.constant + amount) <= expr.type.highest:
        return linear(expr.args, expr.coefficients, expr.constant + amount)
    terms, constant = split(expr)
    return join(expr.type, terms, constant + amount)


def without_constant(expr: Expr) -> tuple[Expr, int]:
    """`expr` as something plus a constant."""
    if type(expr) is Linear:
        return offset(expr, -expr.constant), expr.constant
    if type(expr) is Const:
        return const(expr.type, 0), int(expr.value)
    return expr, 0


def repeats_a_variable(expr: Expr) -> bool:
    """Whether two terms have a variable in common, which interval arithmetic cannot see."""
    return type(expr) is Linear and sum(len(atom.free) for atom in expr.args) > len(expr.free)


def constant_difference(a: Expr, b: Expr) -> int | None:
    """`a - b`, if the two differ only in their constants."""
    terms, constant = split(a)
    constant += accumulate(terms, b, -1)
    return None if terms else constant
