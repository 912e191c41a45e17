"""The two values that get compiled, Algorithm and Schedule, and what they mean."""
