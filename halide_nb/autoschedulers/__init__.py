"""The interface for autoschedulers. Those that ship here import nothing else of halide_nb's."""

from halide_nb.autoschedulers.analysis.coordinates import loops_of
from halide_nb.autoschedulers.analysis.graph import Graph, Node, Stage
from halide_nb.autoschedulers.analysis.tiles import loop_extents
from halide_nb.autoschedulers.model.features import FACTS, TERMS
from halide_nb.autoschedulers.model.network import Model, Weights
from halide_nb.autoschedulers.model.processor import Processor
from halide_nb.autoschedulers.space.arrangement import Arrangement
from halide_nb.autoschedulers.space.choices import TASK, Choice, Choices, Loops, Site
from halide_nb.autoschedulers.space.options import LoopOptions
from halide_nb.autoschedulers.space.planner import Planner
from halide_nb.autoschedulers.space.rewrites import with_partial_results, with_wrappers
from halide_nb.autoschedulers.space.search import beam_search, refined
from halide_nb.autoschedulers.space.writing import schedule_of
from halide_nb.language.handles import handles
from halide_nb.program.autoscheduling import Autoscheduler, Progress, Request, Result, promises

__all__ = [
    "FACTS",
    "TASK",
    "TERMS",
    "Arrangement",
    "Autoscheduler",
    "Choice",
    "Choices",
    "Graph",
    "LoopOptions",
    "Loops",
    "Model",
    "Node",
    "Planner",
    "Processor",
    "Progress",
    "Request",
    "Result",
    "Site",
    "Stage",
    "Weights",
    "beam_search",
    "handles",
    "loop_extents",
    "loops_of",
    "promises",
    "refined",
    "schedule_of",
    "with_partial_results",
    "with_wrappers",
]
