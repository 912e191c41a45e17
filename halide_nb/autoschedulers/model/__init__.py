"""The learned cost model for CPUs. It needs no lowering, so a search can ask it very often.

processor  the machine that a schedule is for
traffic    the bytes that a stage draws from each cache
features   a stage's time as a sum of terms, each worked out by a rule
network    a small network that corrects the terms
finals     the explorer's model, for the last few candidates
training   timing schedules of `random_pipelines`, and `fitting` the network to them
"""
