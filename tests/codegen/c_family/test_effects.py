"""What C++ source does besides arithmetic, on our runtime and on Halide's."""

from types import SimpleNamespace

import halide
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halide_nb as hl
from tests.codegen.c_family.building import SANITIZED, STRICT, Batch, run

x, y = hl.Var("x"), hl.Var("y")
DATA = (np.arange(6 * 40).reshape(6, 40) * 37 % 11).astype(np.int32)
AWKWARD = ["int", "load", "context", "a b", "a.b", "NULL", "t1", "produce_int", "é*/\n#error \\"]
TEXT = '%s %n "??/ \\ é\t'

EXTERNS = """
extern "C" int reversed(void *context, halide_buffer_t *from, int8_t add, halide_buffer_t *to) {
    if (!from->host) from->dim[0] = to->dim[0];
    for (int i = 0, n = to->dim[0].extent; from->host && to->host && i < n; i++)
        ((int *)to->host)[i] = ((int *)from->host)[n - 1 - i] + add;
    return context ? 0 : 1;
}
static int fills;
extern "C" int counted(halide_buffer_t *to) {
    if (to->host) *(int *)to->host = ++fills;
    return 0;
}"""


def printing():
    f, p = hl.Func("f"), hl.Param(hl.Float(64), "p", 1e100)
    narrow = [hl.cast(type_, x * 1.5) for type_ in (hl.Float(16), hl.BFloat(16))]
    parts = (TEXT, x > 1, hl.u8(x) - 3, hl.i8(x) - 3, hl.u64(x) - 3, x / 4.0, p, *narrow)
    f[x] = hl.print_when(x % 2 == 0, x, *parts)
    return f.vectorize(x, 2)


def tracing():
    f, g = hl.funcs("f g")
    f[x] = x * 3
    g[x] = f[x] + f[x + 1]
    f.compute_root().trace_realizations().trace_loads().add_trace_tag(TEXT)
    return g.vectorize(x, 2).trace_stores()


def failing(limit):
    """It fails on the producer's thread while the consumer waits, with two blocks allocated."""
    table, rows, out = hl.funcs("table rows out")
    table[x] = x
    rows[x, y] = hl.require(y < hl.Param(hl.Int(32), "limit", limit), table[x] + y, "row", y)
    out[x, y] = rows[x, y] + rows[x, y + 1]
    table.compute_root()
    rows.store_root().compute_at(out, y).fold_storage(y, 4).async_()
    return out


def atomic():
    src, r = hl.Buffer(DATA), hl.RDom([(0, 40), (0, 6)])
    count, total, best = hl.funcs("count total best")
    bin_ = hl.clamp(src[r.x, r.y], 0, 10)
    count[x], total[x], best[x] = 0, 0.0, (0, 0)
    count[bin_] += 1
    total[bin_] += hl.f32(r.x)
    best[bin_] = (hl.max(best[bin_][0], r.x), best[bin_][1] + r.y)
    for f in (count, total, best):
        f.update().atomic().parallel(r.y)
    return hl.Pipeline([count, total, best])


def external():
    ramp, flipped, once, out = hl.funcs("ramp flipped once out")
    ramp[x] = x
    flipped.define_extern("reversed", [hl.user_context_value(), ramp, hl.i8(-2)], hl.Int(32), [x])
    once.define_extern("counted", [], hl.Int(32), 0)
    kept = hl.Func("kept")
    kept[()] = once[()] * 100
    out[x] = flipped[x] + kept[()]
    for f in (ramp, flipped, kept):
        f.compute_root()
    once.compute_at(kept, hl.Var.outermost())
    kept.memoize()
    return out


def awkward():
    last = None
    for name in AWKWARD:
        f, v = hl.Func(name), hl.Var(name)
        f[v] = hl.Param(hl.Int(32), f"{name}_", 2) + (last[v] if last else v)
        last = f.compute_root().parallel(v)
    return last


def deep():
    f, value = hl.Func("f"), hl.u32(x)
    for step in range(1500):
        value = (value * 3) ^ step
    f[x] = value
    return f


def reducing():
    src, r, f = hl.Buffer(DATA), hl.RDom([(0, 40)]), hl.Func("f")
    steps = [hl.sum, hl.product, hl.minimum, hl.maximum]
    parts = [hl.Func() for _ in steps]
    for part, combine in zip(
        parts, (lambda a, b: a + b, lambda a, b: a * b, hl.min, hl.max), strict=True
    ):
        part[y] = hl.u16(5)
        part[y] = combine(part[y], hl.u16(src[r.x, y] * 2 + 1))
        part.compute_root().update().atomic().vectorize(r.x, 12)
    f[y] = tuple(part[y] for part in parts)
    return f


def ints(*shape):
    return np.zeros(shape, np.int32)


@pytest.fixture(scope="module")
def built(tmp_path_factory, driver):
    batch, folder = Batch(), tmp_path_factory.mktemp("effects")
    calls = SimpleNamespace(
        printing=batch.add(printing(), ints(4)),
        tracing=batch.add(tracing(), ints(4)),
        passing=batch.add(failing(99), ints(30, 9)),
        failing=batch.add(failing(20), ints(30, 9)),
        starved=batch.add(failing(99), ints(30, 9)),
        atomic=batch.add(atomic(), ints(11), np.zeros(11, np.float32), ints(11), ints(11)),
        external=batch.add(external(), ints(3)),
        awkward=batch.add(awkward(), ints(3)),
        deep=batch.add(deep(), np.zeros(3, np.uint32)),
        reducing=batch.add(reducing(), *np.zeros((4, 6), np.uint16)),
    )
    batch.calls.append(calls.external)
    calls.starved.allocations = 1
    source = batch.write(folder / "batch.cpp", EXTERNS)
    run("g++", *STRICT, *SANITIZED, "-c", source, "-o", folder / "batch.o")
    run("clang++", *STRICT, "-fsyntax-only", source)
    return batch, calls, folder


@pytest.fixture(scope="module", params=["ours", "Halide's"])
def calls(request, built, driver):
    (batch, calls, folder), (main, *runtimes) = built, driver
    if request.param != "ours":
        halide.compile_standalone_runtime(str(folder / "official.o"), halide.get_host_target())
        runtimes = [folder / "official.o", *runtimes]
    run("g++", *SANITIZED, folder / "batch.o", main, *runtimes, "-o", folder / "batch")
    batch.make_calls(folder / "batch")
    return calls


def test_prints_what_the_jit_does(calls, capsys):
    printing().realize([4])
    assert calls.printing.messages == capsys.readouterr().out
    assert calls.printing.messages.count(TEXT) == 2


def test_traces_each_event_with_its_lanes(calls):
    events = calls.tracing.messages.splitlines()
    assert events[:2] == ["g 8 -", "f 10 func_type_and_dim: 1 0 32 1 1 0 5"]
    assert f"f 10 {TEXT}" in events
    assert [event for event in events if event[2:4] in ("0 ", "1 ")][-3:] == [
        "f 0 - 2 3 =6 =9",
        "f 0 - 3 4 =9 =12",
        "g 1 - 2 3 =15 =21",
    ]
    assert events[-1] == "g 9 -"


def test_an_async_producer_runs_ahead(calls):
    rows, columns = np.indices((30, 9))
    assert_array_equal(calls.passing.arrays[0], 2 * (rows + columns) + 1)


def test_a_failure_is_reported_and_frees_everything(calls):
    assert (calls.failing.status, calls.failing.leaked) == (-27, 0)
    assert "row 20" in calls.failing.messages
    assert (calls.starved.status, calls.starved.leaked) == (-11, 0)
    assert calls.starved.messages.startswith("Out of memory.")


def test_atomic_updates_lose_nothing(calls):
    rows, columns = (it.ravel() for it in np.indices(DATA.shape))
    count, total, last, row_sum = calls.atomic.arrays
    assert_array_equal(count, np.bincount(DATA.ravel()))
    assert_array_equal(total, np.bincount(DATA.ravel(), columns))
    assert_array_equal(last, [columns[DATA.ravel() == value].max() for value in range(11)])
    assert_array_equal(row_sum, np.bincount(DATA.ravel(), rows))


def test_extern_stages_run_and_a_memoized_one_runs_once(calls):
    assert calls.external.status == 0
    assert calls.external.arrays[0].tolist() == [100, 99, 98]  # after the second call


def test_any_name_is_only_a_name(calls):
    assert_array_equal(calls.awkward.arrays[0], np.arange(3) + 2 * len(AWKWARD))


def test_a_deep_expression(calls):
    assert_array_equal(calls.deep.arrays[0], deep().realize([3]))


def test_masked_vectors_reduce(calls):
    terms = np.c_[np.full(6, 5), DATA * 2 + 1].astype(np.uint16)
    sums, products = terms.sum(1, np.uint16), terms.prod(1, np.uint16)
    assert_array_equal(calls.reducing.arrays, [sums, products, terms.min(1), terms.max(1)])
