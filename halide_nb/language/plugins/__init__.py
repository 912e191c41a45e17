"""Autoschedulers are plugins: the compiler knows none of them by name.

finding       the installed and the loaded ones, and which of them serve a target
parameters    from the user's strings to an autoscheduler's dataclass
running       from a Request to a whole, legal schedule
vector_sizes  its widths as multiples of the target's
applying      putting that schedule on the user's own Funcs
files         the outputs `schedule` and `featurization`
"""
