"""`main`, which gives a Generator file Halide's command line."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from halide_nb.aot.files import write_atomically
from halide_nb.errors import HalideError
from halide_nb.generator.base import Generated, Generator
from halide_nb.generator.context import GeneratorContext
from halide_nb.generator.registry import choose, registered
from halide_nb.language.snapshot import identity_of, snapshot
from halide_nb.target import Target

_OUTPUTS = {  # the file's extension, and the CompiledPipeline's listing if it is one
    "assembly": (".s", "assembly"),
    "conceptual_stmt": (".conceptual.stmt", "conceptual_stmt"),
    "conceptual_stmt_html": (".conceptual.stmt.html", None),
    "llvm_assembly": (".ll", "llvm_ir"),
    "stmt": (".stmt", "stmt"),
    "stmt_html": (".stmt.html", None),
}
_DEFAULT_OUTPUTS = "static_library,c_header,registration"
_REFUSED_FLAGS = {
    "d": "a gradient module",
    "p": "a plugin",
    "r": "a standalone runtime",
    "s": "an autoscheduler",
    "t": "a time limit",
}


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a Generator as the command line says, by default that of this process.

    End a Generator file with `if __name__ == "__main__": hl.main()`, and then run

        python blur.py -g blur -o build -e stmt,assembly target=host radius=2
    """
    parser = _parser()
    options = parser.parse_intermixed_args(arguments)
    try:
        _check_flags(options)
        outputs = _outputs(options.e)
        generator = _instantiate(options.g, options.settings)
        generator._configure()
    except HalideError as error:
        parser.error(str(error))
    generated = generator._build()
    stem = options.n or (options.f or options.g or generated.name).rpartition("::")[2]
    try:
        paths = _emit(generated, outputs, options.o, stem)
    except (HalideError, OSError) as error:
        sys.exit(f"{parser.prog}: {error}")
    if options.v:
        print(*(f"Generated file: {path}" for path in paths), sep="\n")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=Path(sys.argv[0]).name,
        description="Run a Generator, and write what it compiles to.",
        epilog=f"Generators: {', '.join(sorted(registered))}".replace("%", "%%"),
        add_help=False,
    )
    add = parser.add_argument
    add("-h", "-help", "--help", action="help", help="show this message")
    add("-g", metavar="GENERATOR", help="its name or alias; needed if there are several")
    add("-o", metavar="FOLDER", type=Path, required=True, help="where to write; it is created")
    add("-e", metavar="OUTPUTS", default=_DEFAULT_OUTPUTS, help=f"any of {','.join(_OUTPUTS)}")
    add("-n", metavar="BASE_NAME", help="the files' name, by default the Generator's")
    add("-f", metavar="FUNCTION", help="names the files if -n does not")
    add("-v", metavar="0|1", type=int, default=0, help="print the path of each file")
    for flag in _REFUSED_FLAGS:
        add(f"-{flag}", default="0", help=argparse.SUPPRESS)
    add("settings", metavar="NAME=VALUE", nargs="*", help="target=..., and GeneratorParams")
    return parser


def _check_flags(options: argparse.Namespace) -> None:
    for flag, request in _REFUSED_FLAGS.items():
        if getattr(options, flag) != "0":
            raise HalideError(f"-{flag} asks for {request}, which is not available.")


def _outputs(listed: str) -> list[str]:
    words = f"{listed},{os.environ.get('HL_EXTRA_OUTPUTS', '')}".split(",")
    outputs = list(dict.fromkeys(word.strip() for word in words if word.strip()))
    refused = [output for output in outputs if output not in _OUTPUTS]
    if refused or not outputs:
        problem = f"Cannot write {', '.join(refused)}" if refused else "No output is named"
        raise HalideError(f"{problem}. Choose with -e among: {', '.join(_OUTPUTS)}.")
    return outputs


def _instantiate(name: str | None, words: Sequence[str]) -> Generator:
    settings = {}
    for word in words:
        key, has_value, value = word.partition("=")
        if not (key and has_value):
            raise HalideError(f"Expected NAME=VALUE, not {word!r}.")
        settings[key] = value
    if "autoscheduler" in settings:
        raise HalideError("No autoscheduler is available.")
    if "target" not in settings:
        raise HalideError("Name the target, as in target=host.")
    if "," in (target := settings.pop("target")):
        raise HalideError(f"Name one target, not several: {target}.")
    return choose(name, registered).create(GeneratorContext(Target(target)), settings)


def _emit(generated: Generated, outputs: Sequence[str], folder: Path, stem: str) -> list[Path]:
    from halide_nb.runtime.compiler import compile_pipeline  # loading LLVM takes a while

    algorithm, schedule = snapshot(generated.pipeline, generated.target, generated.inputs)
    arguments = list(map(identity_of, generated.inputs))
    compiled = compile_pipeline(algorithm, schedule, generated.target, arguments)
    texts = {}
    for output in outputs:
        extension, listing = _OUTPUTS[output]
        texts[folder / f"{stem}{extension}"] = (
            str(getattr(compiled, listing))
            if listing
            else metadata.entry_points(group="halide_nb.outputs")[output].load()(compiled, stem)
        )
    folder.mkdir(parents=True, exist_ok=True)
    for path, text in texts.items():
        write_atomically(path, text)
    return list(texts)
