"""Times as people read them."""


def format_seconds(seconds: float) -> str:
    """Three significant digits, in the unit that suits them."""
    seconds = float(f"{seconds:.3g}")
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:#.3g}".rstrip(".") + f" {unit}"
