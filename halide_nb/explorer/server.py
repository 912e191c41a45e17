"""The widget as a page of its own, from a Jupyter server in this process that has nothing else."""

import asyncio
import json
import secrets
from typing import Any

from jupyter_server.auth.decorator import ws_authenticated
from jupyter_server.base.handlers import JupyterHandler
from jupyter_server.base.websocket import WebSocketMixin
from jupyter_server.serverapp import ServerApp
from tornado.web import authenticated
from tornado.websocket import WebSocketHandler
from traitlets.config import Config

from halide_nb.explorer import panes
from halide_nb.explorer.exploration import Explorer
from halide_nb.explorer.page import live_page
from halide_nb.explorer.widget import ExplorerWidget

_PAGE = "/explore"


class _Page(JupyterHandler):
    @authenticated
    def get(self) -> None:
        self.finish(live_page(self.settings["explorer"].name))


class _Widget(ExplorerWidget):
    """It talks to one tab through a socket, in place of a kernel's comm."""

    def __init__(self, socket: "_Socket") -> None:
        self._socket, self._loop = socket, asyncio.get_running_loop()
        super().__init__(socket.settings["explorer"], "explorer")

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"isWatching": self._socket.settings["is_watching"]}

    def _refresh(self) -> None:
        super()._refresh()
        self._loop.call_soon_threadsafe(self._send_model)

    def _send_model(self) -> None:
        self._socket.deliver({"model": {"state": self.state, "first_panes": self.first_panes}})

    def send(self, content: object, buffers: object = None) -> None:
        self._loop.call_soon_threadsafe(self._socket.deliver, {"reply": content})


class _Socket(WebSocketMixin, WebSocketHandler, JupyterHandler):
    @ws_authenticated
    async def get(self) -> None:
        await super().get()

    def open(self, *args: str, **kwargs: str) -> None:
        self._widget = _Widget(self)

    def deliver(self, message: object) -> None:
        if self.ws_connection and not self.ws_connection.is_closing():
            self.write_message(panes.to_json(message))

    def on_message(self, message: str | bytes) -> None:
        self._widget._receive(None, json.loads(message), None)

    def on_close(self) -> None:
        self._widget.close()


class _App(ServerApp):
    default_services = ("auth",)  # type: ignore[assignment]  # so no kernels, terminals or files

    def load_config_file(self, *args: Any, **kwargs: Any) -> None:
        """The user's Jupyter settings could open it to the network, or turn off its token."""


def serve(explorer: Explorer, port: int, opens_browser: bool, is_watching: bool) -> None:
    """Until it is interrupted. With port 0, the system chooses one."""
    token = secrets.token_hex(24)
    settings = {"ip": "127.0.0.1", "port": port, "port_retries": 0, "allow_root": True}
    settings |= {"default_url": _PAGE, "open_browser": opens_browser, "log_level": "ERROR"}
    settings |= {"allow_unauthenticated_access": False, "answer_yes": True}
    app = _App.instance(config=Config(ServerApp=settings, IdentityProvider={"token": token}))
    app.initialize([], find_extensions=False)
    app.web_app.settings.update(explorer=explorer, is_watching=is_watching)
    handlers = [(_PAGE, _Page), (f"{_PAGE}/socket", _Socket)]
    app.web_app.add_handlers(".*$", handlers)  # type: ignore[no-untyped-call]
    address = f"http://127.0.0.1:{app.port}{_PAGE}?token={token}"
    app.io_loop.add_callback(print, f"The explorer is at {address}", flush=True)  # once it listens
    app.start()
