"""Reasoning about expressions: the simplifier, linear forms, intervals and solving."""
