"""The interface for autoschedulers. Those that ship here import nothing else of halide_nb's."""

from halide_nb.autoschedulers.analysis.coordinates import loops_of
from halide_nb.autoschedulers.analysis.graph import Graph, Node, Stage
from halide_nb.autoschedulers.analysis.tiles import loop_extents, touched
from halide_nb.autoschedulers.analysis.work import Work
from halide_nb.autoschedulers.gpu.features import GPU_FACTS, GPU_TERMS
from halide_nb.autoschedulers.gpu.hosts import keep_on_host
from halide_nb.autoschedulers.gpu.kernels import Device, is_in_block, kernel_with, thread_counts
from halide_nb.autoschedulers.gpu.lowered import misfits
from halide_nb.autoschedulers.gpu.model import GpuModel
from halide_nb.autoschedulers.gpu.reductions import with_thread_sums
from halide_nb.autoschedulers.gpu.tilings import GpuOptions, Tiling
from halide_nb.autoschedulers.gpu.writing import gpu_schedule_of
from halide_nb.autoschedulers.model.features import FACTS, TERMS
from halide_nb.autoschedulers.model.network import Model, Weights
from halide_nb.autoschedulers.model.processor import Processor
from halide_nb.autoschedulers.space.arrangement import Arrangement, Nest, Placement
from halide_nb.autoschedulers.space.choices import TASK, Choice, Choices, Loops, Site
from halide_nb.autoschedulers.space.options import LoopOptions
from halide_nb.autoschedulers.space.planner import BasePlanner, Options, Planner
from halide_nb.autoschedulers.space.rewrites import with_partial_results, with_wrappers
from halide_nb.autoschedulers.space.search import beam_search, refined
from halide_nb.autoschedulers.space.writing import schedule_of
from halide_nb.language.handles import handles
from halide_nb.program.autoscheduling import Autoscheduler, Progress, Request, Result, promises

__all__ = [
    "FACTS",
    "GPU_FACTS",
    "GPU_TERMS",
    "TASK",
    "TERMS",
    "Arrangement",
    "Autoscheduler",
    "BasePlanner",
    "Choice",
    "Choices",
    "Device",
    "GpuModel",
    "GpuOptions",
    "Graph",
    "LoopOptions",
    "Loops",
    "Model",
    "Nest",
    "Node",
    "Options",
    "Placement",
    "Planner",
    "Processor",
    "Progress",
    "Request",
    "Result",
    "Site",
    "Stage",
    "Tiling",
    "Weights",
    "Work",
    "beam_search",
    "gpu_schedule_of",
    "handles",
    "is_in_block",
    "keep_on_host",
    "kernel_with",
    "loop_extents",
    "loops_of",
    "misfits",
    "promises",
    "refined",
    "schedule_of",
    "thread_counts",
    "touched",
    "with_partial_results",
    "with_thread_sums",
    "with_wrappers",
]
