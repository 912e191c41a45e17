"""Reasoning about scalar expressions: the simplifier, linear forms, intervals and solving."""

# Importing the rules enters them in the simplifier's table.
from halide_nb.algebra import index_rules, rules

__all__ = ["index_rules", "rules"]
