"""Draws schedules with kernels in them. Stages that stay on the host are drawn as ever."""

from dataclasses import replace
from itertools import pairwise

from tests.fuzz.schedules import CONCURRENT, DARING, Scheduler, in_kernel, permute

_THREADS = [1, 2, 2, 3, 4, 4, 5, 8, 8, 16]
_IN_BLOCK = ("thread", "lane", "single")


def draw_gpu_schedule(rng, case):
    while True:
        lines = _GpuScheduler(rng, case).draw()
        if any(".gpu" in line for line in lines):
            return replace(case, schedule=tuple(lines))


def _kinds(site):
    return [loop.kind for _, loop in site]


def _names(loops):
    return ", ".join(loop.name for loop in loops)


class _GpuScheduler(Scheduler):
    traces = False

    def __init__(self, rng, case):
        super().__init__(rng, case)
        self.kernels = rng.choice([0.5, 0.9, 1])
        self.vectors = rng.choice([0, 0.2, 0.7])

    def depth(self, shared):
        depths = [i for i, (_, loop) in enumerate(shared, 1) if not loop.is_between_blocks]
        # Inside the blocks and outside the threads is where threads work together.
        joint = [i for i in depths if in_kernel(shared[:i]) and not self.threads_in(shared[:i])]
        if joint and self.chance(0.45):
            return self.rng.choice(joint)
        return self.rng.choice(depths) if depths and self.chance(0.6) else 0

    def memory(self, func):
        if not in_kernel(func.site):
            return super().memory(func)
        own = ["Register", "Stack"] if self.threads_in(func.site) or self.chance(0.1) else []
        return self.chance(0.4) and self.rng.choice(["GPUShared", "Heap", *own])

    def threads_in(self, site):
        return sum(kind in _IN_BLOCK for kind in _kinds(site))

    def arrange(self, func, stage):
        is_shared = any(loop.kind in CONCURRENT or loop.is_async for _, loop in func.site)
        may_launch = not (is_shared or func.is_async) or self.chance(DARING)
        if in_kernel(func.site):
            self.on_device(func, stage, self.join_threads)
        elif may_launch and self.chance(self.kernels):
            self.on_device(func, stage, self.launch)
        else:
            super().arrange(func, stage)
        for loop in stage.loops:
            loop.is_async = func.is_async

    def on_device(self, func, stage, map_loops):
        stage.is_on_device = True
        self.reshape(func, stage, atomics=0.7)
        kinds = [
            kind for kind, p in (("vectorize", self.vectors), ("unroll", 0.2)) if self.chance(p)
        ]
        if kinds and stage.loops and self.chance(0.6):
            self.split(func, stage, stage.loops[0])
            stage.loops[0].kind = "kept"
        map_loops(func, stage)
        for loop in stage.loops:
            loop.kind = loop.kind.replace("kept", "serial")
        for inner, outer in pairwise(stage.loops):
            outer.is_between_blocks = inner.kind == outer.kind == "block"
        if any(".specialize" in line for line in stage.lines):
            return
        for kind in kinds:
            self.mark(func, stage, kind)
        if stage.loops and self.extra(0.05):
            policy = self.rng.choice(["Always", "Never"])
            var = self.rng.choice(stage.loops).name
            self.say(stage, f"partition({var}, hl.Partition.{policy})")
        if stage.loops and self.extra(0.04):
            self.specialize(func, stage)

    def mark(self, func, stage, kind, must_split=False):
        """A vector goes inside all of the GPU loops."""
        mapped = [
            i for i, loop in enumerate(stage.loops) if loop.kind in ("block", "mixed", *_IN_BLOCK)
        ]
        end = min(mapped, default=None) if kind == "vectorize" else None
        inner = replace(stage, loops=stage.loops[:end])
        super().mark(func, inner, kind, must_split)
        stage.copies = inner.copies

    def free_loops(self, stage, most):
        """Some of the loops that may run at once, innermost first."""
        may_race = stage.is_atomic or self.chance(DARING)
        loops = [p for p in stage.loops if p.kind == "serial" and (may_race or not p.is_reduction)]
        count = min(self.rng.choice([1, 2, 2, 3]), most, len(loops))
        return loops[:count] if self.chance(0.6) else self.rng.sample(loops, count)

    def cut(self, func, stage, loops):
        """Splits loops of the model as a tile does. Gives the inner ones and the arguments."""
        factors = [
            "p0" if self.chance(0.04) else self.rng.choice(_THREADS[: 13 - 2 * len(loops)])
            for _ in loops
        ]
        legal = [self.tails(func, stage, *pair) for pair in zip(loops, factors, strict=True)]
        tail = self.rng.choice([it for it in legal[0] if all(it in other for other in legal)])
        names, renames = [_names(loops)], self.chance(0.5) or "." in _names(loops)
        inners = []
        for loop, factor in zip(loops, factors, strict=True):
            outer = self.fresh(loop.is_reduction) if renames else loop.name
            inners.append(
                self.divide(stage, loop, factor, tail, outer, self.fresh(loop.is_reduction))
            )
        names += [_names(loops)] * renames
        return inners, [*names, _names(inners), *map(str, factors), f"hl.TailStrategy.{tail}"]

    def launch(self, func, stage):
        if (blocks := self.free_loops(stage, 3)) and self.chance(0.95):
            forms = [self.gpu_tile, self.grid, self.specialized_launch]
            self.rng.choices(forms, [10, 8, 1])[0](func, stage, blocks)
            return
        self.say(stage, "gpu_single_thread()")
        if stage.loops:  # its own loops have no names, so the outermost named one stands for them
            stage.loops[-1].kind = "single"

    def gpu_tile(self, func, stage, blocks):
        threads, arguments = self.cut(func, stage, blocks)
        permute(stage, [*threads, *blocks])
        self.say(stage, f"gpu_tile({', '.join(arguments)})")
        self.nest(stage, blocks, threads)

    def split_off(self, func, stage, loop):
        old = loop.name
        (inner,), arguments = self.cut(func, stage, [loop])
        self.say(stage, f"split({old}, {loop.name}, {', '.join(arguments[-3:])})")
        return inner

    def grid(self, func, stage, blocks):
        threads = [self.split_off(func, stage, loop) for loop in blocks if self.chance(0.5)]
        for loop in (*blocks, *threads):
            loop.kind = "taken"
        if self.chance(0.6):
            threads += self.free_loops(stage, min(3 - len(threads), 1))
        self.nest(stage, blocks, threads)
        if len(blocks) == len(threads) and self.chance(0.7):
            self.say(stage, f"gpu({_names([*blocks, *threads])})")
        else:
            self.say(stage, f"gpu_blocks({_names(blocks)})")
            self.say_threads(stage)

    def nest(self, stage, blocks, threads):
        """Brings the block loops together outside the threads, with other loops anywhere else."""
        for kind, loops in (("block", blocks), ("thread", threads)):
            for loop in loops:
                loop.kind = kind
        order = [loop for loop in stage.loops if loop not in (*blocks, *threads)]
        kept = sum(loop.kind == "kept" for loop in order)
        places = [self.rng.randint(kept, len(order)) for _ in range(len(threads) + 1)]
        if self.chance(0.5):
            places = [len(order)] * len(places)
        groups = [*([loop] for loop in threads), blocks]
        for place, group in reversed(list(zip(sorted(places), groups, strict=True))):
            order[place:place] = group
        if order != stage.loops:
            stage.loops = order
            self.say(stage, f"reorder({_names(order)})")

    def say_threads(self, stage):
        threads = [loop for loop in stage.loops if loop.kind == "thread"]
        if threads and threads[0].is_constant and self.chance(0.3):
            threads[0].kind = "lane"
            self.say(stage, f"gpu_lanes({threads.pop(0).name})")
        if threads:
            self.say(stage, f"gpu_threads({_names(threads)})")

    def join_threads(self, func, stage):
        """For a Func that is computed inside a kernel."""
        around = self.threads_in(func.site)
        is_innermost = {"lane", "vectorize", "mixed"} & set(_kinds(func.site))
        if is_innermost or not self.chance(0.25 if around else 0.85):
            return
        for loop in self.free_loops(stage, max(3 - around, 0)):
            # Either half of a split may go to the threads, and the other is then run in turns.
            inner = self.split_off(func, stage, loop) if self.chance(0.4) else loop
            self.rng.choice([inner, inner, loop]).kind = "thread"
        self.say_threads(stage)

    def specialized_launch(self, func, stage, blocks):
        """A kernel in one branch, and host code in the other."""
        outer = blocks[0]
        inner = self.split_off(func, stage, outer)
        condition = self.rng.choice(["p0 > 2", "p1 < 50"])
        self.say(stage, f"specialize({condition}).gpu({outer.name}, {inner.name})")
        outer.kind = inner.kind = "mixed"  # so that no producer has threads
