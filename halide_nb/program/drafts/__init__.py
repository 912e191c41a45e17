"""Directives applied one at a time to one Func, with the checks that need no other Func."""

from halide_nb.program.drafts.func import FuncDraft, wrapper_of_image

__all__ = ["FuncDraft", "wrapper_of_image"]
