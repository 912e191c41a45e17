"""From an algorithm, a schedule and a target to statements."""
