"""The site's configuration and hooks, tried on a manual of one page. `tox -e docs` runs these."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("mkdocs", reason="the site is built in the docs environment")

ROOT = Path(__file__).parents[2]


def build(root, page):
    files = {
        "mkdocs.yml": "INHERIT: ours.yml\nsite_dir: site\nnav: [index.md, page.md]\n",
        "README.md": "# Start\n\n[The page](docs/page.md#page)\n",
        "docs/page.md": f"# Page\n\n{page}\n",
        "examples/README.md": "# Examples\n\n[The job](job.py)\n",
        "examples/job.py": "nightly_job = '[no link](gone.md)'\n",
    }
    for name, text in files.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text)
    shutil.copy(ROOT / "mkdocs.yml", root / "ours.yml")
    for name in "site_hooks.py", "site.css":
        shutil.copy(ROOT / "docs" / name, root / "docs")
    command = [sys.executable, "-m", "mkdocs", "build"]
    return subprocess.run(command, cwd=root, capture_output=True, text=True)


def follow(page, label):
    (target,) = re.findall(rf'<a href="([^"#]*)[^"]*">{label}</a>', page.read_text("utf-8"))
    return page.parent / target


def test_links_to_files_outside_the_docs_lead_to_pages_of_the_site(tmp_path):
    result = build(tmp_path, "[Examples](../examples/README.md#examples), [all](../examples)")
    assert result.returncode == 0, result.stderr
    page = follow(tmp_path / "site/index.html", "The page")
    assert "nightly_job" in follow(follow(page, "Examples"), "The job").read_text("utf-8")
    assert "job.py" in follow(page, "all").read_text("utf-8")
    loaded = re.findall(r'<(?:script|link|img)[^>]*(?:src|href)="(.*?)"', page.read_text("utf-8"))
    assert loaded
    assert [address for address in loaded if "//" in address] == []


@pytest.mark.parametrize(
    "target", ["gone.md", "page.md#gone", "../examples/gone.py", "../examples/README.md#gone"]
)
def test_a_broken_link_or_anchor_fails_the_build(tmp_path, target):
    result = build(tmp_path, f"[Broken]({target})")
    assert result.returncode == 1
    assert re.search(r"WARNING.*page\.md.*gone", result.stderr), result.stderr
