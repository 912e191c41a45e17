"""Runs `halide-nb lab` as a user does, with settings of its own."""

import contextlib
import os
import re
import subprocess
import sys
import time
from pathlib import Path

COMMAND = Path(sys.executable).with_name("halide-nb")


@contextlib.contextmanager
def running_lab(folder, home, command=COMMAND):
    """Yields the address that JupyterLab prints, with its token. Kernels end with the server."""
    own = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    log = home / "lab.log"
    with log.open("w") as output:
        server = subprocess.Popen(
            [command, "lab", folder, "--no-browser", "--port", "0"],
            env=os.environ | {name: str(home / name) for name in own},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    try:
        deadline = time.monotonic() + 120
        while not (address := re.search(r"(http://127\.0\.0\.1:[1-9]\S+)\n", log.read_text())):
            assert server.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        yield address[1]
    finally:
        server.kill()
        server.wait()
