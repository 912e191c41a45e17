"""Source code from the Algorithm and Schedule values.

`expressions`, `directives`, `schedules` and `algorithms` decide what to say, as a `syntax` tree.
Only `python` and `cpp`, the dialects, know how a host language spells it.
"""

from halide_nb.language.source.schedules import schedule_text

__all__ = ["schedule_text"]
