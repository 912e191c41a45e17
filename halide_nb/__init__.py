"""Halide in Python, with a schedule explorer for Jupyter."""
