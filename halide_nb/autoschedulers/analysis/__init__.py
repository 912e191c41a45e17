"""An algorithm in numbers, at its estimated sizes.

estimates    the sizes and Params, and the error for those that are missing
coordinates  how a read's coordinates follow the loops
graph        each Func with its region, its stages and what they read
work         what one point of a stage computes and loads, once some producers are inlined
tiles        the regions that one tile of a stage needs
"""
