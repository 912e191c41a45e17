"""The schedules that a search can reach.

choices      what is decided about one Func
rewrites     the wrappers and rfactors that add Funcs to decide about
arrangement  choices so far, with the loops and regions that they lead to
options      the choices worth trying
writing      choices as directives
"""
