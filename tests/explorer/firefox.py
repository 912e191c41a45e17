"""Drives an ordinary Firefox over WebDriver BiDi, since Playwright needs a build of its own."""

import contextlib
import json
import subprocess

import websocket


@contextlib.contextmanager
def firefox(profile):
    # With no name to look up, Firefox cannot call home.
    (profile / "user.js").write_text('user_pref("network.dns.disabled", true);')
    command = ["firefox-esr", "--headless", "--profile", profile, "--remote-debugging-port", "0"]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            address = next(line for line in process.stderr if "ws://" in line).split()[-1]
            socket = websocket.create_connection(f"{address}/session", 90, suppress_origin=True)
            with contextlib.closing(socket):
                yield _Tab(socket)
        finally:
            process.terminate()


class _Tab:
    def __init__(self, socket):
        self._socket = socket
        self._call("session.new", capabilities={})
        self._context = self._call("browsingContext.getTree")["contexts"][0]["context"]

    def open(self, url):
        self._call("browsingContext.navigate", context=self._context, url=url, wait="complete")

    def wait_for(self, selector):
        return self._on(selector, "element")

    def text_of(self, selector):
        return self._on(selector, "element.textContent")["value"]

    def click(self, selector):
        found = self._on(selector, "(element.scrollIntoView({block: 'center'}), element)")
        origin = {"type": "element", "element": {"sharedId": found["sharedId"]}}
        steps = [{"type": "pointerMove", "x": 0, "y": 0, "origin": origin}]
        steps += [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        mouse = {"type": "pointer", "id": "mouse", "actions": steps}
        self._call("input.performActions", context=self._context, actions=[mouse])

    def _on(self, selector, expression):
        script = f"""(async () => {{
            let element;
            while (!(element = document.querySelector({json.dumps(selector)})))
                await new Promise((resume) => setTimeout(resume, 20));
            return {expression};
        }})()"""
        target = {"context": self._context}
        return self._call("script.evaluate", expression=script, target=target, awaitPromise=True)[
            "result"
        ]

    def _call(self, method, **params):
        self._socket.send(json.dumps({"id": 1, "method": method, "params": params}))
        reply = json.loads(self._socket.recv())
        assert reply["type"] == "success", reply
        return reply["result"]
