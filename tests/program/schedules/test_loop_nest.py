import re

import halide
import pytest

from tests.program.schedules.scenes import CHAIN, DIAMOND, SIBLINGS, SUM, TWO_STAGES, build

BOTH = "a.compute_root(); b.compute_root(); "


def without_made_up_names(text):
    """Each side names unnamed loops, RVars and repeated Funcs in its own way."""
    text = re.sub(r"\.(v\d+|r\d+|\w+_(lane|copy|task))\b", ".unnamed", text)
    text = re.sub(r"_\d+|_intm", "", text)
    return re.sub(r"\br\.[xy]\b", "r", text).replace("y.:", "y:").strip()


@pytest.mark.parametrize(
    ("algorithm", "schedule"),
    [
        (CHAIN, ""),
        (
            CHAIN,
            "out.tile(x, y, xo, yo, xi, yi, 8, 4).vectorize(xi, 4).fuse(xo, yo, t).parallel(t)",
        ),
        (CHAIN, "out.rename(x, u).bound(y, 2, 8).parallel(y, 4)"),
        (
            CHAIN,
            "out.split(y, yo, yi, 4); b.compute_at(out, yo).store_root().unroll(x, 2)",
        ),
        (CHAIN, "out.specialize(p).split(y, yo, yi, 4); out.specialize(n > 0).reorder(y, x)"),
        (TWO_STAGES, "a.compute_at(out, y)"),
        (DIAMOND, "b.compute_root(); c.compute_root().compute_with(b, y); a.compute_at(b, y)"),
        (SIBLINGS, BOTH + "b.compute_with(a, y); b.update().compute_with(a.update(), x)"),
        (SUM, "f.compute_root().update().split(r.x, ro, ri, 2).rfactor(ro, u).compute_root()"),
    ],
)
def test_the_outline_is_official_halides(algorithm, schedule, capfd):
    build(algorithm, schedule).out.print_loop_nest()
    ours = capfd.readouterr().out
    scene = build(algorithm, schedule, halide)
    scene.out.print_loop_nest()
    official = "".join(capfd.readouterr())
    lines = [line for line in official.splitlines() if not line.startswith("Warning")]
    # Halide also shows the ranges that bounds inference makes constant.
    ranges = re.compile(r" in \[.*\]" if re.search("compute_at|rfactor", schedule) else "$^")
    assert ranges.sub("", without_made_up_names(ours)) == ranges.sub(
        "", without_made_up_names("\n".join(lines))
    )
