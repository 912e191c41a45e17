"""Fit the polynomials of the inline math functions.

    python tools/fit_polynomials.py > halide_nb/lowering/composites/coefficients.py

Each is a weighted minimax fit, found by Lawson's reweighted least squares. The coefficients are
rounded one at a time, lowest first, and the rest fitted again to make up for it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]
Curve = Callable[[Values], Values]

SAMPLES, ROUNDS = 2000, 200
erf, erfc = np.vectorize(math.erf), np.vectorize(math.erfc)


@dataclass(frozen=True)
class Fit:
    """Minimise the largest `|P(t) - target(t)| * weight(t)` for t in an interval."""

    name: str
    identity: str
    interval: tuple[float, float]
    terms: int
    target: Curve
    weight: Curve
    precision: type[np.floating] = np.float32


def _odd(name: str, identity: str, function: Curve, end: float, terms: int) -> Fit:
    """`function(x) = x + x**3 * P(x**2)`, to a small relative error."""
    return Fit(
        name,
        identity,
        (0, end**2),
        terms,
        lambda t: (function(np.sqrt(t)) - np.sqrt(t)) / t**1.5,
        lambda t: t**1.5 / function(np.sqrt(t)),
    )


def _exp(name: str, terms: int) -> Fit:
    return Fit(
        name,
        "exp(t) = 1 + t + t**2 * P(t)",
        (-0.347, 0.347),
        terms,
        lambda t: (np.expm1(t) - t) / t**2,
        lambda t: t**2 / np.exp(t),
    )


def _log(name: str, terms: int) -> Fit:
    return Fit(
        name,
        "log(1 + t) = t + t**2 * P(t)",
        (math.sqrt(0.5) - 1, math.sqrt(2) - 1),
        terms,
        lambda t: (np.log1p(t) - t) / t**2,
        lambda t: t**2 / np.abs(np.log1p(t)),
    )


FITS = (
    _exp("EXP", 5),
    _exp("FAST_EXP", 4),
    Fit(
        "EXP2",
        "2**t = 1 + t * P(t)",
        (-0.501, 0.501),
        6,
        lambda t: np.expm1(t * math.log(2)) / t,
        lambda t: np.abs(t) / np.exp2(t),
    ),
    _log("LOG", 8),
    _log("FAST_LOG", 6),
    _odd("TANH", "tanh(x) = x + x**3 * P(x**2)", np.tanh, 0.625, 5),
    _odd("FAST_SIN", "sin(x) = x + x**3 * P(x**2)", np.sin, 1.58, 4),
    Fit(
        "SIN_PI",
        "sin(pi * x) = x * P(x**2)",
        (0, 0.54**2),
        6,
        lambda t: np.sin(np.pi * np.sqrt(t)) / np.sqrt(t),
        lambda t: np.sqrt(t) / np.sin(np.pi * np.sqrt(t)),
        np.float64,
    ),
    Fit(
        "ERF",
        "erf(x) = x + x * P(x**2)",
        (0, 1),
        7,
        lambda t: erf(np.sqrt(t)) / np.sqrt(t) - 1,
        lambda t: np.sqrt(t) / erf(np.sqrt(t)),
    ),
    Fit(
        "ERFC",
        "1 - erf(1 + t) = P(t)**4",
        (0, 3),
        9,
        lambda t: erfc(1 + t) ** 0.25,
        lambda t: 4 * erfc(1 + t) ** 0.75,
    ),
)


def _minimax(basis: Values, wanted: Values) -> Values:
    emphasis = np.ones(len(wanted))
    for _ in range(ROUNDS):
        root = np.sqrt(emphasis)
        solution = np.linalg.lstsq(basis * root[:, None], wanted * root)[0]
        emphasis *= np.abs(basis @ solution - wanted)
        emphasis /= emphasis.sum()
    return np.asarray(solution, np.float64)


def solve(fit: Fit) -> tuple[list[np.floating], float]:
    """The coefficients, lowest first, and the largest weighted error."""
    low, high = fit.interval
    t = low + (high - low) * (1 - np.cos(np.pi * (np.arange(SAMPLES) + 0.5) / SAMPLES)) / 2
    basis = np.vander(t, fit.terms, increasing=True) * fit.weight(t)[:, None]
    rest = fit.target(t) * fit.weight(t)
    coefficients = []
    for term in range(fit.terms):
        coefficients.append(fit.precision(_minimax(basis[:, term:], rest)[0]))
        rest = rest - basis[:, term] * float(coefficients[-1])
    return coefficients, float(np.abs(rest).max())


def main() -> None:
    print('"""Polynomials, lowest power first. Written by tools/fit_polynomials.py."""')
    for fit in FITS:
        coefficients, error = solve(fit)
        print(f"\n# {fit.identity}, to within {error:.1e}\n{fit.name} = (")
        print("".join(f"    {float(str(value))!r},\n" for value in coefficients) + ")")


if __name__ == "__main__":
    main()
