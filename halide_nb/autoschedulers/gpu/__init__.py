"""What only schedules for GPUs need.

hosts       the stages that must stay on the host
reductions  rfactors that give a reduction enough threads
tilings     the blocks, threads and register tiles worth trying for a stage
writing     those as directives
kernels     a kernel's shape and memory, and whether it can launch
features    its time as a sum of terms, each worked out by a rule
accesses    the sectors and banks that a warp touches
model       the terms, corrected by a network
lowered     the compiler's word on what a kernel cannot hold
samples     kernels' times, to fit the network to
"""
