"""The MkDocs hooks that bring files from outside `docs/` into the site.

The pages link to the repository's files by relative paths, so that they can be read in a checkout.
In the site, the README is the first page, and every other file or folder that is linked to gets a
page under `source/`. A link that leads nowhere is left as it is, for MkDocs to report.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.structure.files import File, InclusionLevel

ROOT = Path(__file__).resolve().parents[1]
DOCS = ROOT / "docs"
README = ROOT / "README.md"
CODE_OR_LINK = re.compile(r"(?ms)^(`{3,}).*?^\1|`[^`\n]*`|(?<=\]\()(?P<target>[^)#:\s]+)(?=[)#])")
NOT_SEARCHED = "---\nsearch:\n  exclude: true\n---\n"


def on_files(files, config):
    waiting, seen = [README, *DOCS.glob("*.md")], set()
    while waiting:
        path = waiting.pop()
        if path in seen:
            continue
        seen.add(path)
        text, linked = with_site_links(markdown_of(path), path)
        waiting += [each for each in linked if not each.is_relative_to(DOCS)]
        if path.is_relative_to(DOCS):
            files.get_file_from_path(address_of(path)).content_string = text
        else:
            inclusion = InclusionLevel.INCLUDED if path == README else InclusionLevel.NOT_IN_NAV
            page = File.generated(config, address_of(path), content=text, inclusion=inclusion)
            files.append(page)


def address_of(path):
    if path in (README, DOCS):
        return "index.md"
    if path.is_relative_to(DOCS):
        return path.relative_to(DOCS).as_posix()
    return f"source/{path.relative_to(ROOT).as_posix()}.md"


def markdown_of(path):
    if path.suffix == ".md":
        return path.read_text("utf-8")
    if path.is_dir():
        names = sorted(each.name for each in path.iterdir() if each.name != "__pycache__")
        language, text = "text", "\n".join(names)
    else:
        language, text = path.suffix[1:], path.read_text("utf-8")
    fence = "`" * 8
    title = path.relative_to(ROOT).as_posix()
    return f"{NOT_SEARCHED}# `{title}`\n\n{fence}{language}\n{text.rstrip()}\n{fence}\n"


def with_site_links(text, path):
    """Give the text with its links pointing into the site, and the paths that they lead to."""
    linked = []

    def relink(match):
        target = match["target"] and (path.parent / match["target"]).resolve()
        if not (target and target.exists() and target.is_relative_to(ROOT)):
            return match[0]
        linked.append(target)
        return posixpath.relpath(address_of(target), posixpath.dirname(address_of(path)) or ".")

    return CODE_OR_LINK.sub(relink, text), linked
