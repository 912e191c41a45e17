"""Schedules are timed and checked in workers, here or on a cluster."""

from concurrent.futures import Executor
from dataclasses import replace

import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster

import halide_nb as hl
from halide_nb import autoschedulers as auto
from halide_nb.autoschedulers.trials.duel import duel
from halide_nb.language.snapshot import identity_of, snapshot
from halide_nb.program.algorithm import Data

TARGET = hl.get_host_target()
LENGTH, PATIENCE = 1 << 17, 600
SIDE = 22000  # a square table of this size takes 3.6 GiB
x, y = hl.vars("x y")


class Scan:
    def __init__(self, executor=None):
        self.src = src = hl.ImageParam(hl.Int(32), 1, "src")
        self.table, self.scan, self.out = hl.funcs("table scan out")
        self.r = r = hl.RDom([(1, LENGTH - 1)], "r")
        self.table[x, y] = (x ^ y, x + y)
        self.scan[x] = src[x]
        self.scan[r] += self.scan[r - 1]
        self.out[x] = self.scan[x] + sum(self.table[x % SIDE, x % SIDE]) - 2 * (x % SIDE)
        for part in (src, self.out):
            part.set_estimates([(0, LENGTH)])
        self.scan.compute_root()
        algorithm, self.plain = snapshot(self.out, TARGET)
        ones = Data(np.ones(LENGTH, np.int32), (0,))
        inputs = {identity_of(src): ones}
        self.request = auto.Request(algorithm, self.plain, TARGET, inputs=inputs, executor=executor)

    def schedule(self, change):
        """The plain one, with only what this change adds."""
        before = snapshot(self.out, TARGET)[1].directives
        change(self)
        added = [it for it in snapshot(self.out, TARGET)[1].directives if it not in before]
        return auto.Schedule((*self.plain.directives, *added))

    def trials(self):
        """With so many workers, each may take only 2 GiB."""
        return auto.Trials(self.request, self.plain, PATIENCE, threads=1, workers=1000)


def outcomes(trials):
    found = {}
    while trials:
        found.update(trials.finished(PATIENCE))
    return found


def outcome(trials, schedule, rival=None):
    trials.time("only", schedule, rival)
    return outcomes(trials)["only"]


def test_a_wrong_result_a_hang_a_crash_and_a_lack_of_memory_each_cost_one_trial():
    scan = Scan()
    racy = scan.schedule(lambda it: it.scan.update().allow_race_conditions().vectorize(it.r, 8))
    endless = scan.schedule(lambda it: it.scan.compute_at(it.out, x))
    vast = scan.schedule(lambda it: it.table.compute_root())
    with scan.trials() as trials:
        seconds = outcome(trials, scan.plain).seconds
        wrong = outcome(trials, racy, (scan.plain, seconds))
        assert wrong.seconds is None
        assert "out[2] is 2, but should be 3" in wrong.failure
        assert "memory" in outcome(trials, vast).failure
        assert outcome(trials, endless).is_late
        assert outcome(trials, scan.plain).seconds

        trials.time("killed", endless)
        kill_worker()
        assert "killed" in outcomes(trials)["killed"].failure
        assert outcome(trials, scan.plain, (scan.plain, seconds)).ratio == 1


def kill_worker():
    for child in psutil.Process().children():
        if "halide_nb.autoschedulers.trials.worker" in child.cmdline():
            child.kill()


class Counting(Executor):
    def __init__(self, executor):
        self.executor, self.jobs, self.trials = executor, 0, 0

    def submit(self, function, trial, job):
        self.trials += 1
        self.jobs += job is not None
        return self.executor.submit(function, trial, job)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::ResourceWarning")
def test_a_dask_cluster_takes_the_candidates_and_is_sent_the_inputs_once():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=1, **options) as cluster, Client(cluster) as client:
        executor = Counting(client.get_executor())
        scan = Scan(executor)

        def report(progress):
            if progress.is_measured and executor.trials > 4:
                raise KeyboardInterrupt

        request = replace(scan.request, report=report)
        params = hl.AutoschedulerParams("Autotune", {"seconds": PATIENCE, "workers": 1})
        result = auto.Search.of(params, TARGET).run(request)
    assert executor.jobs == 1
    assert executor.trials > 4
    assert auto.resolve(request.algorithm, result.schedule)


@pytest.mark.parametrize(
    ("times", "rounds", "ratio"),
    [([2] * 12, 1, 2), ([0.5] * 12, 4, 0.5), ([0.98] * 12, 12, 0.98), ([0.1, *[1.1] * 11], 3, 1.1)],
)
def test_a_duel_lasts_while_it_is_close_and_one_lucky_run_does_not_win_it(times, rounds, ratio):
    unit = 2**-10
    times = [it * unit for it in times]
    rest = iter(times[1:])
    assert duel(lambda: unit, rest.__next__, times[0], 0) == (min(times), ratio)
    assert len(times) - len(list(rest)) == rounds
