"""An exploration as one HTML file, drawn by the same bundle as the widget."""

import base64
import gzip
import html
import json
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from halide_nb.explorer import panes

if TYPE_CHECKING:
    from halide_nb.explorer.exploration import Explorer

BUNDLE = Path(__file__).with_name("static") / "explorer.js"
STYLES = BUNDLE.with_suffix(".css")

_PAGE = """\
<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>{title}</title>
<style>
{styles}
body {{ margin: 12px; }}
.hnb-explorer {{ height: calc(100vh - 24px); }}
.hnb-panes {{ flex: 1; resize: none; }}
</style>
</head>
<body>
<noscript>This page needs JavaScript.</noscript>
<script type="module">
import {{ renderPage }} from "data:text/javascript;base64,{bundle}";
await renderPage(document.body, "{data}");
</script>
</body>
</html>
"""


def page(explorer: "Explorer") -> str:
    """Every pane of every version. The user's text is only in the data, which is in base 64."""
    contents: dict[str, int] = {}
    indices = {}
    for version in explorer.history:
        for name in get_args(panes.PaneName):
            text = panes.contents(explorer, version.number, name)
            indices[f"{version.number}/{name}"] = contents.setdefault(text, len(contents))
    state = panes.state(explorer, explorer.history)
    saved = json.dumps({"state": state, "panes": indices, "contents": list(contents)})
    return _PAGE.format(
        title=html.escape(f"{explorer.name}: schedules"),
        styles=STYLES.read_text("utf-8"),
        bundle=base64.b64encode(BUNDLE.read_bytes()).decode(),
        data=base64.b64encode(gzip.compress(saved.encode(), compresslevel=6)).decode(),
    )
