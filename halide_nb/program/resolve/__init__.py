"""Apply a schedule to its algorithm, or refuse it.

drafting    carry out each directive on its Func, and point consumers at their wrappers
externs     give each extern stage that is split a Func for its tiles
ordering    find what the outputs need, producers first
legality    check each Func's own directives
placement   find the loop that each Func is computed and stored in, consumers first
kernels     check the GPU loops, and what is inside them
assembly    write the Plan
"""

from halide_nb.ir.expr import Array
from halide_nb.program.algorithm import Algorithm
from halide_nb.program.naming import Names
from halide_nb.program.plan import Plan
from halide_nb.program.resolve.assembly import assemble
from halide_nb.program.resolve.drafting import Program
from halide_nb.program.resolve.externs import settle_externs
from halide_nb.program.resolve.kernels import check_device, check_kernels
from halide_nb.program.resolve.ordering import order_funcs
from halide_nb.program.resolve.placement import LegalSites, Placement
from halide_nb.program.schedule import Schedule

__all__ = ["LegalSites", "check_device", "legal_sites", "resolve"]


def _drafted(algorithm: Algorithm, schedule: Schedule) -> Program:
    program = Program(algorithm, schedule, Names(algorithm, schedule))
    settle_externs(program)
    return program


def resolve(algorithm: Algorithm, schedule: Schedule) -> Plan:
    """The plan that a schedule describes. An illegal one raises ScheduleError."""
    program = _drafted(algorithm, schedule)
    groups = order_funcs(program)
    placement = Placement(program)
    for group in reversed(groups):
        placement.place(group)
    check_kernels(groups, placement)
    return assemble(program, groups, placement)


def legal_sites(algorithm: Algorithm, schedule: Schedule, func: Array) -> LegalSites:
    """Where a Func may be computed and stored, given how its consumers are scheduled."""
    program = _drafted(algorithm, schedule)
    placement = Placement(program)
    for group in reversed(order_funcs(program)):
        for draft in group:
            if draft.function.array is func:
                return placement.legal_sites(draft)
        placement.place(group)
    return LegalSites((), ())
