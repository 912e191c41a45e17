import pytest

from halide_nb.explorer.timing import Timing, benchmark, describe_change, format_seconds


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        (12.34, "12.3 s"),
        (0.99996, "1.00 s"),
        (0.25, "250 ms"),
        (0.002, "2.00 ms"),
        (4e-7, "0.400 µs"),
    ],
)
def test_times_have_three_digits(seconds, text):
    assert format_seconds(seconds) == text


def test_a_difference_within_the_spread_is_called_noise():
    steady, noisy = Timing(1.0, 1.01, 9), Timing(1.0, 1.3, 9)
    slower = Timing(1.25, 1.26, 9)

    assert describe_change(noisy, slower) == describe_change(slower, noisy) == "within noise"
    assert describe_change(steady, slower) == "1.25\N{MULTIPLICATION SIGN} slower"
    assert describe_change(slower, steady) == "1.25\N{MULTIPLICATION SIGN} faster"


def test_a_slow_pipeline_is_not_run_again():
    calls = []

    assert benchmark(lambda: calls.append(1), first=2.0) == Timing(2.0, 2.0, 1)
    assert calls == []
