"""An exploration as one TOML file. `docs/saving.md` describes it.

document    the fields, and their text
algorithms  the algorithm and its arguments, both ways
timings     where each was taken, and why one is not to be compared
saving      an explorer to a file
opening     a file to an explorer, whose versions are `reopened`
"""
