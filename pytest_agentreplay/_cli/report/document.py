"""One HTML file that shows cassettes. It loads nothing, and runs no script but its own."""

from __future__ import annotations

import base64
from importlib.resources import files
from pathlib import Path
from string import Template

import msgspec

from ..._support.hashing import sha256
from .contents import Contents

_STYLES = "frame.css calls.css".split()
_SCRIPTS = """elements.js overview.js search.js conversation.js timeline.js comparison.js
    position.js navigation.js""".split()


def page(contents: Contents) -> bytes:
    style = "".join(map(_asset, _STYLES))
    script = '"use strict";\n' + "".join(map(_asset, _SCRIPTS))
    policy = (
        f"default-src 'none'; script-src {_source(script)}; style-src {_source(style)}; "
        "img-src data:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    # Without a `<`, no recorded text can end the element that holds it, or open a comment.
    data = msgspec.json.encode(contents.as_json()).decode()
    html = Template(_asset("page.html")).substitute(
        policy=policy, style=style, script=script, data=data.replace("<", "\\u003c")
    )
    return html.encode()


def is_report(path: Path) -> bool:
    """Whether this version or an earlier one wrote it."""
    with path.open("rb") as file:
        head = file.read(1024)
    marks = b"<!doctype html>", b"require-trusted-types-for", b"<title>Cassette report</title>"
    return head.startswith(marks[0]) and all(mark in head for mark in marks)


def _asset(name: str) -> str:
    return (files(__package__) / "page" / name).read_text(encoding="utf-8")


def _source(text: str) -> str:
    return f"'sha256-{base64.b64encode(sha256(text.encode()).digest()).decode()}'"
