"""Times, counts and sizes as people read them."""


def format_seconds(seconds: float) -> str:
    """Three significant digits, in the unit that suits them."""
    seconds = float(f"{seconds:.3g}")
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:#.3g}".rstrip(".") + f" {unit}"


def format_count(count: float) -> str:
    """Whole up to a million, and then to three digits."""
    for scale, name in ((1e12, "trillion"), (1e9, "billion"), (1e6, "million")):
        if count >= scale:
            return f"{_three_digits(count / scale)} {name}"
    return f"{count:,.0f}" if count >= 100 else _three_digits(count)


def format_bytes(size: float) -> str:
    """To three digits, in the unit that suits."""
    for scale, name in ((1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")):
        if size >= scale:
            return f"{_three_digits(size / scale)} {name}"
    return f"{size:.0f} bytes"


def _three_digits(number: float) -> str:
    return f"{float(f'{number:.3g}'):g}"
