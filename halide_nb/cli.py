"""The `halide-nb` command."""

import argparse
import os
import shutil
import sys
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

_DISTRIBUTION = "halide-nb"
_SHIPPED_TUTORIALS = "share/halide-nb/tutorials/"
_OFFLINE = (
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line, by default that of this process."""
    parser = argparse.ArgumentParser(
        prog="halide-nb", description=metadata.metadata(_DISTRIBUTION)["Summary"]
    )
    parser.add_argument("--version", action="version", version=metadata.version(_DISTRIBUTION))
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")

    lab = commands.add_parser(
        "lab",
        help="open the tutorials in JupyterLab",
        description="Copy the tutorials to a folder, keeping every file that is already there, and"
        " open the first. Other options, such as --no-browser or --NAME=VALUE, go to JupyterLab.",
    )
    lab.add_argument(
        "folder", nargs="?", type=Path, default="~/halide-tutorials", help="default: %(default)s"
    )
    lab.add_argument("--port", type=int, help="the port to listen on")
    lab.set_defaults(run=_open_lab)

    options, rest = parser.parse_known_args(arguments)
    try:
        options.run(options, rest)
    except OSError as error:
        sys.exit(f"halide-nb: {error}")


def _open_lab(options: argparse.Namespace, jupyter_options: Sequence[str]) -> None:
    folder = options.folder.expanduser().resolve()
    first = min(path for path in _copy_tutorials(folder) if path.suffix == ".ipynb")
    print(f"The tutorials are in {folder}", flush=True)
    os.chdir(folder)
    settings = [
        f"--ServerApp.root_dir={folder}",
        f"--LabApp.default_url=/lab/tree/{first.name}",
        "--allow-root",  # as in most containers; it still listens on loopback only, with a token
        *([] if options.port is None else [f"--port={options.port}"]),
    ]
    command = [sys.executable, "-Pm", "jupyterlab", *settings, *_OFFLINE, *jupyter_options]
    os.execv(sys.executable, command)


def _copy_tutorials(folder: Path) -> list[Path]:
    """Copy the files that `folder` lacks, and return the paths of all of them there."""
    copies = []
    for file in metadata.files(_DISTRIBUTION) or ():
        _, is_tutorial, name = str(file).partition(_SHIPPED_TUTORIALS)
        if is_tutorial:
            copy = folder / name
            if not copy.exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(str(file.locate()), copy)
            copies.append(copy)
    return copies
