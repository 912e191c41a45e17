"""Running and timing schedules in a process that can be killed, for the explorer and for tuners."""
