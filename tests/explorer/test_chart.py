import io
import time

import pytest
from PIL import Image

import halide_nb as hl


def test_a_chart_has_the_versions_measured_times_beside_its_peers(ex):
    ex.schedule("out.vectorize(x, 16)").name = r"$\vectors$"  # as mathematics, this cannot be drawn
    calls = []
    chart = ex.chart({"sleep": lambda: calls.append(time.sleep(0.002))})

    (peer,) = chart.peers
    assert peer.timing.runs == len(calls)
    assert peer.timing.best >= 0.002
    axes = chart.figure.axes[0]
    labels = ["version 0", r"1: $\vectors$", "sleep"]
    assert [label.get_text() for label in axes.get_yticklabels()] == labels
    seconds = [*(version.seconds for version in ex.history), peer.timing.best]
    assert [bar.get_width() for bar in axes.patches] == seconds
    assert axes.get_xlim()[0] < min(seconds) <= max(seconds) < axes.get_xlim()[1]
    png, shown = chart._repr_png_()
    assert Image.open(io.BytesIO(png)).width == 2 * shown["width"]

    title, first, second, last = str(chart).splitlines()
    assert (title, first.split()) == ("out", ["version", "0", *ex.history[0].time.split()])
    assert ex.history[1].time in second
    assert last.endswith(f"version {seconds.index(min(seconds[:2]))}")
    assert [bar.label for bar in ex.chart(versions=[-1, 0]).versions] == [labels[1], labels[0]]

    with pytest.raises(hl.HalideError, match=r"'NumPy' must be a function to time.*ndarray"):
        ex.chart({"NumPy": ex.output})
    with pytest.raises(hl.HalideError, match="at least one version"):
        ex.chart(versions=[])
