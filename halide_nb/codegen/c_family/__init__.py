"""Statements as source in the languages that look like C."""
