"""From a C++ Generator to the explorer, and back into its build."""

import numpy as np

import halide_nb as hl
from tests.bringing.files import PHOTO, softened
from tests.generator.official_cpp import build_generators, generate, run_generators

# Its Funcs and Vars have no labels, and are out of scope where the schedule goes.
GENERATOR = """\
#include "Halide.h"
using namespace Halide;

struct Soften : Generator<Soften> {
    Input<Buffer<uint8_t, 2>> src{"src"};
    Input<uint16_t> bias{"bias"};
    Output<Buffer<uint16_t, 2>> result{"out"};

    void generate() {
        Var x, y;
        RDom r(0, 3);
        Func rows, edged = BoundaryConditions::repeat_edge(src);
        rows(x, y) += cast<uint16_t>(edged(x + r, y));
        result(x, y) = rows(x, y) + rows(x, y + 1) + bias;
        result.set_estimates({{0, 96}, {0, 64}});
        result.dim(0).set_min(0);
    }

    void schedule() {
#include "soften.schedule.h"
    }
};
HALIDE_REGISTER_GENERATOR(Soften, soften)
"""


def built(folder):
    """What official Halide makes of the files: the output, and the loops."""
    program = build_generators([folder / "soften.cpp"], folder)
    generate(program, "soften", "hlpipe,stmt")
    arguments = [PHOTO, np.uint16(2), np.zeros(PHOTO.shape, np.uint16)]
    output = run_generators(program, {"soften": arguments})["soften"][-1]
    return output, (folder / "soften.stmt").read_text()


def test_an_exported_schedule_changes_the_loops_of_the_cpp_and_not_its_output(tmp_path):
    (tmp_path / "soften.cpp").write_text(GENERATOR)
    (header := tmp_path / "soften.schedule.h").write_text("result.unroll(result.args()[0], 2);")
    before, plain = built(tmp_path)

    ex = hl.explore(tmp_path / "soften.hlpipe", {"src": PHOTO, "bias": 2})
    assert "unroll" in ex.history[0].schedule
    assert np.array_equal(ex.output, softened())
    tuned = ex.schedule("""
        Func rows = get_pipeline().get_func(3);
        Var x = out.args()[0], y = out.args()[1], strip, row;
        out.split(y, strip, row, 8).parallel(strip).vectorize(x, 16);
        rows.compute_at(out, strip).vectorize(x, 16);
        rows.update().vectorize(x, 16).unroll(rows.rvars(0)[0]);
        src.in().compute_root();
    """)
    assert tuned.check
    ex.export(header)
    after, scheduled = built(tmp_path)

    assert np.array_equal(before, softened())
    assert np.array_equal(after, before)
    for sign in "halide_do_par_for", "strip", "x16", "global_wrapper":
        assert sign not in plain
        assert sign in scheduled
    assert ex.schedule(header).conceptual_stmt == tuned.conceptual_stmt
