"""Runs Generator files on official Halide, in another process, with only their import changed."""

import pickle
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np


def run_on_official(runs):
    """Each run is a file's text and its Generator's arguments. Gives the arguments afterwards."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "runs")
        file.write_bytes(pickle.dumps(runs))
        command = [sys.executable, __file__, file]
        process = subprocess.run(command, capture_output=True, text=True, check=False)
        assert process.returncode == 0, process.stderr
        return pickle.loads(file.read_bytes())


def _run(number, text, arguments):
    import halide as hl

    def convert(value):
        if not isinstance(value, np.ndarray):
            return value.item() if isinstance(value, np.generic) else value
        # Halide 21 takes a uint64 array only under its other name.
        return value.view(np.ulonglong) if value.dtype == np.uint64 else value

    variables = {"__name__": f"run_{number}"}
    text = text.replace("import halide_nb as hl", "import halide as hl", 1)
    exec(text.replace('@hl.generator(name="', f'@hl.generator(name="n{number}_'), variables)
    (generator,) = (
        it for it in variables.values() if isinstance(it, type) and issubclass(it, hl.Generator)
    )
    with hl.GeneratorContext(hl.get_host_target()):
        function = generator().compile_to_callable()
    function(*map(convert, arguments))
    return arguments


if __name__ == "__main__":
    warnings.simplefilter("error")  # such as for a literal that loses precision
    file = Path(sys.argv[1])
    results = [_run(i, *run) for i, run in enumerate(pickle.loads(file.read_bytes()))]
    file.write_bytes(pickle.dumps(results))
