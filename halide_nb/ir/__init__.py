"""Types, expressions and statements, with their traversal, printer and validator."""
