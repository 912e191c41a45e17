"""The explorer in a notebook. It sends the panes that are open, and others when they are opened."""

import threading
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anywidget
import traitlets

from halide_nb.errors import HalideError
from halide_nb.explorer import panes
from halide_nb.explorer.page import BUNDLE, STYLES
from halide_nb.explorer.version import Version

if TYPE_CHECKING:
    from halide_nb.explorer.exploration import Explorer

# The panes that are open by default come with the widget, so that a busy kernel delays neither.
_SENT_AHEAD: tuple[panes.PaneName, ...] = ("conceptual_stmt", "assembly")


class ExplorerWidget(anywidget.AnyWidget):
    """Shows an explorer's newest version if `is_live`, or else the one that is newest now."""

    _esm = BUNDLE.read_text("utf-8")
    _css = STYLES.read_text("utf-8")

    state: "traitlets.Dict[str, Any]" = traitlets.Dict().tag(sync=True)
    first_panes: "traitlets.Dict[str, str]" = traitlets.Dict().tag(sync=True)

    def __init__(self, explorer: "Explorer", *, is_live: bool) -> None:
        self._explorer = explorer
        self._is_live = is_live
        self._refreshing = threading.Lock()
        self._versions, self._error = list(explorer.history), explorer.error
        number = self._versions[-1].number
        super().__init__(
            state=panes.state(explorer, self._versions, self._error),
            first_panes={
                f"{number}/{name}": panes.contents(explorer, number, name) for name in _SENT_AHEAD
            },
        )
        self.on_msg(self._answer)
        explorer.observers.append(self._refresh)
        self._refresh()  # the check may have finished meanwhile

    def close(self) -> None:
        if self.comm:
            self._explorer.observers.remove(self._refresh)
        super().close()

    def __repr__(self) -> str:
        return self._error or self._explorer.describe(self._versions[-1])

    def _repr_mimebundle_(self, **options: Any) -> Any:
        bundle, metadata = super()._repr_mimebundle_(**options) or ({}, {})
        return bundle | {"text/plain": repr(self)}, metadata

    def _refresh(self) -> None:
        with self._refreshing:
            if self._is_live:
                self._versions, self._error = list(self._explorer.history), self._explorer.error
            self.state = panes.state(self._explorer, self._versions, self._error)

    def _answer(self, _: object, request: dict[str, Any], buffers: object) -> None:
        reply = {"id": request["id"]}
        try:
            version = self._explorer.history[request["version"]]
            if request["kind"] == "pane":
                reply["value"] = panes.contents(self._explorer, version.number, request["name"])
            else:
                reply["value"] = self._export(version, Path(request["path"]), request["replace"])
        except (HalideError, OSError, ValueError) as error:
            reply["error"] = str(error)
        self.send(reply)

    def _export(self, version: Version, path: Path, replace: bool) -> dict[str, str]:
        if path.expanduser().exists() and not replace:
            return {"outcome": "exists", "message": f"{path} exists."}
        self._explorer.export(path, version)
        return {"outcome": "written", "message": f"Wrote version {version.number} to {path}."}
