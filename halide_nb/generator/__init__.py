"""Generator classes, their command line, and the export of pipelines as source code."""
