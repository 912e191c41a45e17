"""Compiles, times and checks schedules, on this machine or through an executor.

job       what is sent: once for a search, and for each schedule
session   the search's side
hosts     the executor's side, which keeps worker processes and takes turns on a machine
duel      decides how long to race
worker    the process that runs the code, and may be killed
"""
