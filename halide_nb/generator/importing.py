"""Runs a user's Python file so that its `import halide` gives halide_nb.

The file and its neighbours get an `__import__` of their own. So a real `halide` stays as it is for
all other code and threads, and the next run sees the neighbours as they are then.
"""

from __future__ import annotations

import builtins
import importlib.util
import linecache
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

_HALIDES = ("halide", "halide_nb")


class Script:
    """One run of a file. The name of each of its modules starts with `prefix`."""

    def __init__(self, path: Path) -> None:
        self.prefix = f"<{path}>"
        self.files: list[Path] = []
        """Those that have been run, the script first."""
        self._path = path
        self._modules: dict[str, ModuleType] = {}
        self._halide = _stand_in()
        self._builtins = vars(builtins) | {"__import__": self._import}
        self._usual_folders = list(sys.path)
        self._added_folders: list[str] = []

    def run(self) -> None:
        loader = SourceFileLoader(self.prefix, str(self._path))
        spec = importlib.util.spec_from_file_location(self.prefix, self._path, loader=loader)
        assert spec
        try:
            self._execute("__main__", spec)
        finally:
            self._added_folders = self._folders()[1:]
            for folder in self._added_folders:
                sys.path.remove(folder)

    def _folders(self) -> list[str]:
        """Where the neighbours are: beside the file, and where it has added to `sys.path`."""
        added = (folder for folder in sys.path if folder not in self._usual_folders)
        return [str(self._path.parent), *added, *self._added_folders]

    def _import(
        self,
        name: str,
        globals: Any = None,
        locals: Any = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        if level:
            package = globals["__package__"].removeprefix(f"{self.prefix}.")
            name = importlib.util.resolve_name("." * level + name, package)
        top, dot, rest = name.partition(".")
        if top in _HALIDES:
            module = builtins.__import__(f"halide_nb{dot}{rest}", fromlist=fromlist or ())
            return module if rest and fromlist else self._halide
        if not self._neighbour(top):
            return builtins.__import__(name, fromlist=fromlist or ())
        if not (found := self._neighbour(name)):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        for member in fromlist or ():
            if not hasattr(found, member):
                self._neighbour(f"{name}.{member}")
        return found if fromlist else self._modules[top]

    def _neighbour(self, name: str) -> ModuleType | None:
        if name not in self._modules:
            package, _, last = name.rpartition(".")
            parent = self._neighbour(package) if package else None
            folders = getattr(parent, "__path__", []) if package else self._folders()
            importlib.invalidate_caches()
            spec = PathFinder.find_spec(last, folders)
            # A mere folder does not hide an installed package.
            if not spec or not (spec.origin or package or not importlib.util.find_spec(name)):
                return None
            spec.name = f"{self.prefix}.{name}"
            self._execute(name, spec)
            if parent:
                setattr(parent, last, self._modules[name])
        return self._modules[name]

    def _execute(self, name: str, spec: ModuleSpec) -> None:
        module = self._modules[name] = importlib.util.module_from_spec(spec)
        vars(module)["__builtins__"] = self._builtins
        sys.modules[spec.name] = module  # where dataclasses look for it
        try:
            if isinstance(spec.loader, SourceFileLoader):
                # Cached bytecode would miss a second save within one second.
                self.files.append(file := Path(spec.loader.path))
                linecache.checkcache(str(file))
                exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))
            elif spec.loader:
                spec.loader.exec_module(module)
        except BaseException:
            del self._modules[name]
            raise
        finally:
            sys.modules.pop(spec.name, None)


def _stand_in() -> ModuleType:
    """halide_nb, with a `main` that leaves this process and its command line alone."""
    real, module = sys.modules["halide_nb"], ModuleType("halide")
    public = {name: it for name, it in vars(real).items() if not name.startswith("_")}
    names = [k for k, it in public.items() if k[0].isupper() or not isinstance(it, ModuleType)]
    vars(module).update(__all__=names, __getattr__=lambda name: getattr(real, name))
    vars(module).update(main=lambda *_: None)
    return module
