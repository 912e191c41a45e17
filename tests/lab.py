"""Runs `halide-nb lab` as a user does, with settings of its own."""

import contextlib
import os
import re
import subprocess
import sys
from pathlib import Path

COMMAND = Path(sys.executable).with_name("halide-nb")


@contextlib.contextmanager
def running_lab(folder, home, command=COMMAND):
    """Yields the address that JupyterLab prints, with its token."""
    own = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    with subprocess.Popen(
        [command, "lab", folder, "--no-browser", "--port", "0"],
        env=os.environ | {name: str(home / name) for name in own},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as server:
        try:
            log = ""
            while not (address := re.search(r"http://127\.0\.0\.1:[1-9]\S+", log)):
                line = server.stdout.readline()
                assert line, f"JupyterLab did not start:\n{log}"
                log += line
            yield address[0]
        finally:
            server.terminate()
            print(server.communicate(timeout=60)[0])
