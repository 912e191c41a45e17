"""Behaviour that matters in a notebook: reprs, recompiling, threads and snapshots."""

import gc
import multiprocessing
import pickle
import signal
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import halide_nb as hl
from halide_nb.language.handles import handles
from halide_nb.language.snapshot import bound_values, identity_of, snapshot
from halide_nb.program.resolve import resolve


def two_stages():
    x, (f, g) = hl.Var("x"), hl.funcs("f g")
    f[x] = x * x
    g[x] = f[x] + f[x + 1]
    return x, f, g


def stores(func, stored, size):
    events = []
    func.set_custom_trace(events.append)
    func.realize([size])
    return [e for e in events if e.event is hl.TraceEventCode.Store and e.func == stored.name()]


def test_reprs():
    x, f, g = two_stages()
    r = hl.RDom([(0, 3)], "r")
    shown = {
        "<Expr of type int32: f[x] * 2 + 1>": f[x] * 2 + 1,
        "<Func of int32: g[x] = f[x] + f[x + 1]>": g,
        "<Func 'h', not yet defined>": hl.Func("h"),
        "<RDom 'r' [(0, 3)]>": r,
        "<Param 'p' of type float32: 0.5>": hl.Param(hl.Float(32), "p", 0.5),
        "<Buffer 'b' of type uint8 [0:4, 0:3]>": hl.Buffer(hl.UInt(8), [4, 3], "b"),
        "<LoopLevel g, x>": hl.LoopLevel(g, x),
        "<Pipeline ['g']>": hl.Pipeline(g),
        "<undefined Expr>": hl.Expr(),
    }
    assert list(map(repr, shown.values())) == list(shown)


def test_the_repr_of_a_deep_shared_expression_is_short():
    value = hl.Expr(hl.Var("x"))
    for _ in range(5000):
        value = value * value + 1
    assert len(repr(value)) < 5000


def test_a_producers_new_schedule_takes_effect_on_the_next_realize():
    x, f, g = two_stages()
    f.trace_stores().compute_root()
    assert len(stores(g, f, 4)) == 5
    f.compute_at(g, x)
    assert len(stores(g, f, 4)) == 8


def test_only_a_change_to_the_pipeline_compiles_again():
    x, _, g = two_stages()
    out, gain = hl.Func("out"), hl.Param(hl.Int(32), "gain", 1)
    out[x] = g[x] * gain
    out.compile_jit()
    compiled = out._executable
    gain.set(2)
    two_stages()[1].compute_root()
    assert out.realize([2])[1] == 10
    assert out._executable is compiled
    gain.set_range(0, 1)
    with pytest.raises(hl.HalideError, match="gain"):
        out.realize([2])


def test_realize_keeps_the_compiled_target_until_the_pipeline_changes():
    x, f, strict = hl.Var("x"), hl.Func("f"), hl.TargetFeature.StrictFloat
    f[x] = hl.target_has_feature(strict)
    f.compile_jit(hl.get_host_target().with_feature(strict))
    assert f.realize([1])[0]
    f.unroll(x, 1)
    assert not f.realize([1])[0]
    assert f.realize([1], hl.get_host_target().with_feature(strict))[0]


def test_an_intermediate_can_be_realized_wherever_it_is_placed():
    x, f, g = two_stages()
    f.compute_at(g, x).in_(g).compute_at(g, x)
    assert np.array(f.realize([3])).tolist() == [0, 1, 4]


def test_requirements():
    x, f, n = hl.Var("x"), hl.Func("f"), hl.Param(hl.Int(32), "n", 3)
    f[x] = x
    pipeline = hl.Pipeline(f)
    pipeline.realize([1])
    pipeline.add_requirement(n % 2 == 0, "n is", n)
    with pytest.raises(hl.HalideError, match="n is 3"):
        pipeline.realize([1])
    assert [argument.name for argument in pipeline.infer_arguments()] == ["n"]


def test_threads_share_a_callable():
    x, f, n = hl.Var("x"), hl.Func("f"), hl.Param(hl.Int(32), "n")
    f[x] = x + n
    run = f.parallel(x, 64).compile_to_callable([n])

    def job(value):
        out = np.empty(4096, np.int32)
        run(value, out)
        return np.array_equal(out, np.arange(4096) + value)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(job, range(100)))


def fresh_chain(seed):
    """Its nests are in no cache, so it takes a while to compile. At 0 it is 20 * seed."""
    x = hl.Var("x")
    f = hl.lambda_func(x, x)
    for n in range(20):
        f = hl.lambda_func(x, f[x] + seed + x * n).compute_root().parallel(x, 4)
    return f


def test_threads_compile_at_once():
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda seed: fresh_chain(seed).realize([8])[0], range(1, 5))
    assert list(results) == [20, 40, 60, 80]


def test_ctrl_c_interrupts_a_compile_and_the_next_one_works():
    f = fresh_chain(5)
    usual = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.005)
    with pytest.raises(KeyboardInterrupt):
        f.realize([8])
    signal.signal(signal.SIGVTALRM, usual)
    assert gc.isenabled()
    assert f.realize([8])[0] == 100


def test_a_forked_child_runs_and_compiles():
    f, (receiver, sender) = fresh_chain(6), multiprocessing.Pipe()
    f.realize([8])
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sender.send([g.realize([8])[0] for g in (f, fresh_chain(7))])
    )
    child.start()
    sender.close()
    assert receiver.recv() == [120, 140]
    child.join()


def test_the_traceback_of_a_bad_target_ends_in_the_users_code():
    with pytest.raises(hl.HalideError) as caught:
        hl.Target("host-avx3")
    assert len(caught.traceback) == 1


def test_each_realize_gives_new_memory():
    _, f, _ = two_stages()
    results = [np.asarray(f.realize([size])) for size in (3, 3, 2)]
    assert [result.tolist() for result in results] == [[0, 1, 4], [0, 1, 4], [0, 1]]
    assert not np.shares_memory(*results[:2])


def test_a_long_chain_needs_no_deep_recursion():
    x, f = hl.Var("x"), hl.lambda_func(hl.Var("x"), 0)
    for _ in range(3000):
        f = hl.lambda_func(x, f[x] + 1)
    assert len(snapshot(f)[0].functions) == 3001


def test_a_pipeline_that_is_dropped_frees_its_buffers():
    table = np.arange(8)
    f = hl.Func(hl.Buffer(table))
    f.realize([8])
    alive = weakref.ref(table)
    del f, table
    gc.collect()
    assert alive() is None


def test_print_loop_nest(capsys):
    x, f, g = two_stages()
    f.compute_at(g, x)
    g.print_loop_nest()
    assert capsys.readouterr().out.split()[:6] == ["produce", "g:", "for", "x:", "produce", "f:"]


def test_a_snapshot_has_each_directive_with_its_line_and_never_changes():
    x, f, g = two_stages()
    g.vectorize(x, 4)
    f.compute_root()
    _, schedule = snapshot(g)
    g.parallel(x)
    first, second = schedule.directives
    assert (first.func, second.func) == (identity_of(g), identity_of(f))
    assert (second.source.file, second.source.line) == (__file__, first.source.line + 1)


def test_bound_values():
    x, f = hl.Var("x"), hl.Func("f")
    src, unset, p = hl.ImageParam(hl.Int(8), 1), hl.ImageParam(hl.Int(8), 1), hl.Param(hl.Int(8), 3)
    f[x] = src[x] + unset[x] + p
    src.set(np.ones(2, np.int8))
    inputs, params = bound_values(snapshot(f)[0])
    assert (list(inputs), params) == ([identity_of(src)], {identity_of(p): 3})


@pytest.mark.parametrize("carry", [lambda it: it, lambda it: pickle.loads(pickle.dumps(it))])
def test_handles_start_unscheduled_and_leave_the_originals_alone(carry):
    x, u, f, r = hl.Var("x"), hl.Var("u"), hl.Func("f"), hl.RDom([(0, 8)], "r")
    src, p = hl.ImageParam(hl.Int(32), 2, "src"), hl.Param(hl.Int(32), "p")
    f[x] += src[x, r] * p
    f.parallel(x)
    p.set_range(0, 9)
    algorithm = carry(snapshot(f)[0])
    fresh = handles(algorithm)
    text = "f.update().rfactor(r.x, u).compute_root(); f.specialize(p > src.width()); src.in_()"
    exec(text, {**fresh.namespace, "u": u})
    kinds = [type(directive).__name__ for directive in fresh.schedule().directives]
    assert kinds == ["RFactor", "ComputeAt", "Specialize", "Wrap"]
    assert len(resolve(algorithm, fresh.schedule()).stored) == 2
    assert len(snapshot(f)[1].directives) == 2


def test_a_parameter_is_a_view_of_its_param():
    src, p = hl.ImageParam(hl.UInt(8), 2, "src"), hl.Param(hl.Int(16), "p")
    scalar, buffer = p.parameter(), src.parameter()
    scalar.set_scalar(5)
    scalar.set_max_value(9)
    scalar.set_estimate(4)
    buffer.set_extent_constraint(1, 3)
    src.set_estimates([(0, 64), (1, 3)])
    first, second = buffer.buffer_constraints()
    numbers = (
        p,
        p.max_value(),
        scalar.estimate(),
        first.stride,
        second.extent,
        second.min_estimate,
    )
    assert hl.evaluate(numbers) == (5, 9, 4, 1, 3, 1)
    assert not first.min.defined()
    assert scalar.same_as(p.parameter())
    assert not scalar.same_as(buffer)
    assert (hl.Argument(src).kind, hl.Argument(src).dimensions) == (hl.ArgumentKind.InputBuffer, 2)


@pytest.mark.parametrize("suffix", [".tmp", ".npy", ".tif"])
def test_debug_to_file(tmp_path, capsys, suffix):
    x, y, (f, g), p = *hl.vars("x y"), hl.funcs("f g"), hl.Param(hl.Int(32), "p", 10)
    f[x, y] = hl.i16(x + y * p)
    g[x, y] = f[x - 1, y]
    path = tmp_path / f"f{suffix}"
    f.compute_root().debug_to_file(path)
    g.realize([3, 2])
    if suffix == ".tmp":
        assert np.fromfile(path, np.int32, 5).tolist() == [3, 2, 1, 1, 5]
        written = np.fromfile(path, np.int16, offset=20).reshape(2, 3)
    else:
        written = np.load(path) if suffix == ".npy" else hl.imageio.imread(path)
    assert written.tolist() == [[-1, 0, 1], [9, 10, 11]]
    assert capsys.readouterr().out == ""
