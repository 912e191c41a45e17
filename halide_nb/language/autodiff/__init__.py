"""Reverse-mode differentiation of a pipeline.

`steps` cuts each Func into steps that have one definition each, `partials` differentiates one
expression, `transpose` turns a read into the write that undoes it, and `adjoints` walks the steps
from the output back to the inputs.
"""

from halide_nb.language.autodiff.adjoints import Derivative, propagate_adjoints

__all__ = ["Derivative", "propagate_adjoints"]
