"""Runs compiled code: the native runtime, linking, calling and the cache."""
