import ctypes
import itertools
import os
import pickle
import re
import signal
import threading

import numpy as np
import pytest

import halide_nb as hl
from halide_nb.cost.profile import profile
from halide_nb.cost.redundancy import peak_bytes, recompute_factors
from halide_nb.cost.workload import Workload
from halide_nb.runtime import sampler, settings
from tests.compiling import compiled
from tests.cost import scenes

x, y = hl.Var("x"), hl.Var("y")
PROFILING = hl.get_host_target().with_feature(hl.TargetFeature.Profile)


def laborious(value, rounds=60):
    for _ in range(rounds):
        value = hl.sqrt(value + 1.5)
    return value


def heavy_then_light():
    heavy, out = hl.Func("heavy"), hl.Func("out")
    heavy[x, y] = laborious(hl.f32(x + y))
    out[x, y] = heavy[x, y] + 1
    return heavy, out


def measure(out, shape=(64, 256), dtype=np.float32):
    pipeline = compiled(out)
    return pipeline, profile(pipeline, [np.zeros(shape, dtype)], seconds=1.0)


def seconds_by_name(result):
    return {func.name: func.seconds for func in result.funcs}


@pytest.fixture
def two_threads():
    previous = settings.set_num_threads(2)
    yield
    settings.set_num_threads(previous)


@pytest.mark.parametrize("place", ["root", "parallel", "async"])
def test_time_goes_to_the_func_that_works_on_whichever_thread(place, two_threads):
    heavy, out = heavy_then_light()
    heavy.compute_root()
    if place == "parallel":
        heavy.parallel(y)
    elif place == "async":
        heavy.compute_at(out, y).store_root().async_()
    _, result = measure(out)

    assert seconds_by_name(result)["heavy"] > 0.6
    assert sum(seconds_by_name(result).values()) + sum(result.runtime.values()) == pytest.approx(1)
    assert pickle.loads(pickle.dumps(result)) == result


def test_instructions_statements_and_loops_agree():
    heavy, out = heavy_then_light()
    heavy.compute_at(out, y).vectorize(x, 8, hl.TailStrategy.GuardWithIf)
    pipeline, result = measure(out, (64, 255))

    lines = pipeline.assembly.lines
    in_roots = sum(t for index, t in result.instructions.items() if "sqrt" in lines[index].text)
    assert in_roots > 0.4
    assert lines[max(result.instructions, key=result.instructions.get)].statement in result.stmt
    assert sum(t.own for t in result.stmt.values()) == pytest.approx(
        sum(result.instructions.values())
    )
    shown = {line.text.strip(): line.statement for line in pipeline.conceptual_stmt.lines}
    store = next(id_ for text, id_ in shown.items() if text.startswith("heavy[x, y] ="))
    rows = next(id_ for text, id_ in shown.items() if text.startswith("for out.y"))
    assert result.funcs[0].statement == store
    assert result.conceptual_stmt[rows].subtree >= result.conceptual_stmt[store].own > 0.6
    assert result.conceptual_stmt[rows].own < 0.1


def test_equal_nests_are_told_apart():
    src = hl.ImageParam(hl.Float(32), 1, "src")
    funcs = [src, *(hl.Func(name) for name in ("a", "b", "c", "out"))]
    for before, func in itertools.pairwise(funcs):
        func[x] = laborious(before[x])
        func.compute_root()
    pipeline = compiled(funcs[-1], [src])
    assert len({unit.code.object for unit in pipeline.units}) < len(pipeline.units)

    result = profile(pipeline, [np.ones(500, np.float32), np.zeros(500, np.float32)], 1.0)
    assert min(seconds_by_name(result).values()) > 0.05


def test_the_c_library_is_charged_to_the_func_that_calls_it():
    slow, out = hl.Func("slow"), hl.Func("out")
    slow[x, y] = hl.asinh(hl.f64(x * y))
    out[x, y] = slow[x, y]
    slow.compute_root()
    pipeline, result = measure(out, dtype=np.float64)

    hottest = max(result.instructions, key=result.instructions.get)
    assert "asinh" in pipeline.assembly.lines[hottest].text
    assert seconds_by_name(result)["slow"] > 0.6


def test_allocating_in_an_inner_loop_shows():
    f, out = hl.Func("f"), hl.Func("out")
    f[x, y] = hl.f32(x)
    out[x, y] = f[x, y]
    f.compute_at(out, x).store_in(hl.MemoryType.Heap)

    assert measure(out)[1].runtime[sampler.ALLOCATING] > 0.2


def test_pythons_signals_and_threads_are_left_alone():
    heard, naps = [], []

    def nap():
        naps.append(ctypes.CDLL(None).usleep(100_000))  # a signal would cut it short, with -1

    ours = (signal.SIGPROF, signal.SIGRTMAX - 1)
    before = [signal.signal(number, lambda number, _: heard.append(number)) for number in ours]
    try:
        sampling = sampler.Sampler(compiled(heavy_then_light()[1]))
        with sampling.sampling() as tally:
            (thread := threading.Thread(target=nap)).start()
            for number in ours:
                signal.raise_signal(number)
            thread.join()
        for number in ours:
            signal.raise_signal(number)
    finally:
        list(map(signal.signal, ours, before))

    assert tally.samples > 0
    assert (heard, naps) == ([*ours, *ours], [0])


def test_the_later_samples_of_a_long_run_are_fewer_and_weigh_more():
    first, second, out = hl.Func("first"), hl.Func("second"), hl.Func("out")
    r = hl.RDom([(0, 1 << 20)])
    for func in (first, second):
        func[()] = 0.0
        func[()] = laborious(func[()] + r.x, 90)
        func.compute_root()
    out[()] = first[()] + second[()]

    assert 0.25 < seconds_by_name(measure(out, ())[1])["second"] < 0.75


def test_a_failure_ends_the_sampling():
    src, out = hl.ImageParam(hl.Float(32), 1, "src"), hl.Func("out")
    out[x] = src[x]
    pipeline, output = compiled(out, [src]), np.zeros(8, np.float32)
    with pytest.raises(hl.HalideError, match="src"):
        profile(pipeline, [output[:4], output])

    assert profile(pipeline, [output.copy(), output]).samples > 0


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_process_can_profile(two_threads):
    heavy, out = heavy_then_light()
    heavy.compute_root().parallel(y)
    measure(out)
    if not (child := os.fork()):
        try:
            os._exit(int(seconds_by_name(measure(out)[1])["heavy"] < 0.6))
        finally:
            os._exit(2)

    assert os.waitpid(child, 0)[1] == 0


def test_other_systems_are_refused(monkeypatch):
    pipeline = compiled(heavy_then_light()[1])
    monkeypatch.setattr(sampler, "get_host_target", lambda: hl.Target("arm-64-osx"))
    with pytest.raises(hl.HalideError, match="needs Linux"):
        profile(pipeline, [np.zeros((4, 4), np.float32)])


def test_the_target_feature_prints_the_table_after_one_run(capsys):
    heavy, out = heavy_then_light()
    heavy.compute_root()
    plain = np.array(out.realize([256, 256]))
    assert np.array_equal(out.realize([256, 256], PROFILING), plain)

    table = capsys.readouterr().out
    assert re.match(r"out: .*s, \d+ samples.*\n  Func +time +share +threads", table)
    assert re.search(r"\n  heavy .*% .* KiB +1\.00", table)


def test_a_profiled_callable_runs_once_and_answers_bounds_queries_silently(capsys):
    src, out = hl.ImageParam(hl.Int(32), 1, "src"), hl.Func("out")
    out[x] = hl.undef(hl.Int(32))
    out[x] += src[x + 1]
    totals = np.zeros(3, np.int32)
    out.compile_to_callable([src], PROFILING)(np.arange(4, dtype=np.int32), totals)
    assert totals.tolist() == [1, 2, 3]
    assert "too few to trust" in capsys.readouterr().out

    out.infer_input_bounds([3], PROFILING)
    assert (src.get().dim(0).min(), capsys.readouterr().out) == (1, "")


@pytest.mark.parametrize(
    ("text", "factor", "rows"),
    [
        ("across.compute_root()", 1, 516),
        ("across.compute_at(out, y)", 5 * 512 / 516, 5),
        ("across.store_root().compute_at(out, y)", 1, 5),
        ("out.split(y, yo, yi, 4).parallel(yo); across.compute_at(out, yo)", 2 * 512 / 516, 2 * 8),
    ],
)
def test_recomputation_and_peak_memory(text, factor, rows, two_threads):
    workload = scenes.blur(1024, 512, taps=5).under(text).workload
    factors = {array.name: value for array, value in recompute_factors(workload).items()}
    (peak,) = peak_bytes(workload).values()

    assert factors == pytest.approx({"across": factor, "out": 1}, rel=0.001)
    assert rows * 4096 <= peak <= rows * 4096 * 1.02  # rows are padded


def test_updates_and_tuples_are_not_recomputation():
    pair, out, r = hl.Func("pair"), hl.Func("out"), hl.RDom([(0, 9)])
    pair[x] = (x, hl.f64(x))
    pair[x] = (pair[x][0] + r.x, pair[x][1] * 2)
    out[x] = pair[x][0] + pair[x][1]
    pair.compute_root()
    workload = Workload(compiled(out), [np.zeros(100)])

    assert list(recompute_factors(workload).values()) == [1, 1]
    assert list(peak_bytes(workload).values()) == [100 * (4 + 8)]
