from halide_nb.bench.timing import Comparison, Timing, benchmark, race


def test_a_difference_within_the_spread_is_called_noise():
    steady, noisy = Timing.of([1.0, 1.01, 1.02]), Timing.of([1.0, 1.3, 1.4])
    slower = Timing.of([1.25, 1.26, 1.27])

    assert str(Comparison(noisy, slower)) == str(Comparison(slower, noisy)) == "within noise"
    assert str(Comparison(steady, slower)) == "1.25\N{MULTIPLICATION SIGN} slower"
    assert str(Comparison(slower, steady)) == "1.25\N{MULTIPLICATION SIGN} faster"


def test_a_slow_pipeline_is_not_run_again():
    calls = []

    assert benchmark(lambda: calls.append(1), [2.0]) == Timing(2.0, 2.0, 2.0, 1)
    assert calls == []


def test_a_race_takes_turns():
    calls = []
    comparison = race(lambda: calls.append("old"), lambda: calls.append("new"))

    assert calls == ["old", "old", "new", "new"] * (comparison.new.runs // 2)
    assert comparison.old.runs == comparison.new.runs > 0
