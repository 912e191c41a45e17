"""Random algorithms under random schedules, checked against the reference evaluator.

case         a case as plain data, and the Python program that it stands for
terms        draws expressions that are defined and exact
algorithms   draws Funcs, inputs and buffers
schedules    draws directives, most of them legal
gpu          draws schedules with kernels in them
check        runs a program and says what went wrong
devices      does that on a GPU API, and has ptxas assemble the PTX
sandbox      runs that in a process which may crash or hang
shrink       makes a failing case small
campaign     does all this for a range of seeds
bugs         faults to plant in the compiler, to show that they are found
"""
