"""From an import to a first result: python -m benchmarks.first_result MODULE PIPELINE_FILE OUTPUT

It prints the time at which it had the result, and then saves it.
"""

import importlib
import runpy
import sys
import time

import numpy as np

module, path, saved = sys.argv[1:]
hl, pipeline = importlib.import_module(module), runpy.run_path(path)
args, result = pipeline["inputs"](np.random.default_rng(1), 0.1)
output, params = pipeline["build"](hl, 0)
output.compile_to_callable(params)(*args, result)
print(time.time())
np.save(saved, result)
