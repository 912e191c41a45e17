"""The schedule explorer: compiles, checks and times schedules, and shows what they became.

exploration   `explore`, and the history of versions           in the kernel
binding       the user's pipeline, inputs and size, as a `problem`
sources, input_data   a pipeline from a file, and inputs from files or at random
bench         takes a schedule through the warm worker
checking      compares outputs with the reference evaluator's
process, channel   a worker's life, and messages by shared memory
worker, cell  run a schedule's text, compile it and time it    in the worker
panes         what the front end draws: `listings`, `gutters`, `pictures`, `controls`
branches, instructions   where the assembly's branches lead, and what its `mnemonics` mean
editing, sweep, autoscheduling   the work that a widget starts
chart         the versions' times beside their peers', drawn by Matplotlib
command       `halide-nb explore`, with its `server`, `terminal` and `watching`
saved         an exploration as a file, and back
second_opinion, official_worker   the same version on official Halide
widget, magic, page   the widget, `%%schedule`, and the HTML file
"""

from halide_nb.bench.timing import Comparison, Timing
from halide_nb.explorer.chart import Chart
from halide_nb.explorer.difference import Diff
from halide_nb.explorer.exploration import Explorer, WrongOutputWarning, explore
from halide_nb.explorer.second_opinion import SecondOpinion
from halide_nb.explorer.sweep import Sweep, Trial
from halide_nb.explorer.version import Check, Version

__all__ = [
    "Chart",
    "Check",
    "Comparison",
    "Diff",
    "Explorer",
    "SecondOpinion",
    "Sweep",
    "Timing",
    "Trial",
    "Version",
    "WrongOutputWarning",
    "explore",
]
