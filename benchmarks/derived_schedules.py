"""The schedules that a user tries on the way to a tuned one, made alike for any pipeline."""

# Inlining every stage of these makes an expression of exponential size.
TOO_DEEP_TO_INLINE = ("fft", "local_laplacian", "stencil_chain")


class Language:
    """Stands in for a Halide module, to list the Funcs made and have vectors suit HL_JIT_TARGET."""

    def __init__(self, module):
        self._module, self.funcs = module, []
        self.get_host_target = module.get_jit_target_from_environment

    def __getattr__(self, name):
        return getattr(self._module, name)

    def Func(self, name):  # noqa: N802
        self.funcs.append(self._module.Func(name))
        return self.funcs[-1]


def inline(hl, output_extents, out):
    """Everything is inlined but the reductions, which would take quadratic time."""
    for f in hl.funcs:
        if f.has_update_definition():
            f.compute_root()


def root(hl, output_extents, out):
    """Every Func is computed at the root, with its default loops."""
    for f in hl.funcs:
        f.compute_root()


def half(hl, output_extents, out):
    """As `root`, with each stage's first dimension vectorized and its rows in parallel."""
    root(hl, output_extents, out)
    for f in hl.funcs:
        args, lanes = f.args(), hl.get_host_target().natural_vector_size(f.types()[0])
        names = [var.name() for var in args]
        # Interleaved channels are too few for a vector.
        across = 1 if f is out and output_extents[0] < 8 else 0
        rows = names.index("y") if "y" in names else len(args) - 1
        stages = [(f, hl.TailStrategy.Auto, names)]
        for index in range(f.num_update_definitions()):
            used = [_printed(arg) for arg in f.update_args(index)]
            stages.append((f.update(index), hl.TailStrategy.GuardWithIf, used))
        for stage, tail, used in stages:
            pure = {d for d in (across, rows) if used[d] == names[d]}
            if across in pure:
                stage.vectorize(args[across], lanes, tail)
            if rows in pure - {across}:
                stage.parallel(args[rows])
            if not pure:
                stage.unscheduled()


def _printed(expr):
    """From a repr such as `<halide.Expr of type int32: x>`."""
    return repr(expr).removesuffix(">").rpartition(": ")[2]


DERIVED = {schedule.__name__: schedule for schedule in (inline, root, half)}
