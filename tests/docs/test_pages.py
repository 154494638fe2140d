"""The examples in the docs run, and their links lead somewhere."""

import dataclasses
import re
from pathlib import Path

import pytest

import pytest_agentreplay

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def files_in(page):
    """The blocks whose first line names a file."""
    blocks = re.findall(
        r"(?ms)^```(?:python|toml)\n# ([\w/]+\.(?:py|toml))\n(.*?)^```", page.read_text("utf-8")
    )
    assert len(dict(blocks)) == len(blocks), f"{page.name} has two files of one name"
    return dict(blocks)


def has_tests(page):
    return any(name.startswith("test_") for name in files_in(page))


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if has_tests(page) and page.name != "tutorial.md"],  # It has its own.
    ids=lambda page: page.name,
)
def test_a_pages_examples_record_and_then_replay_elsewhere(suite, page):
    if page.name == "mcp.md":
        pytest.importorskip("mcp")
    for name, source in files_in(page).items():
        suite.write(name, source)
    recording = suite.run("--record")
    assert recording.exit_code == 0, recording.output
    replay = suite.copy_to("elsewhere").run_unplugged("--replay")
    replay.assert_outcomes(passed=recording.outcomes["passed"])


def test_the_program_in_the_format_page_works_out_our_keys(suite):
    suite.write("check_keys.py", files_in(ROOT / "docs/format.md")["check_keys.py"])
    cassettes = [
        *ROOT.glob("tests/format/v[0-9]/*.jsonl"),
        *ROOT.glob("examples/cassettes/*/*.jsonl"),
    ]
    assert len(cassettes) > 5
    for path in cassettes:
        keys = sum("key" in line for line in suite.lines(path))
        assert suite.python("check_keys.py", path).output == "True\n" * keys, path


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings_that_exist(page):
    prose = re.sub(r"(?ms)^```.*?^```|`[^`\n]*`", "", page.read_text("utf-8"))
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text("utf-8").lower())
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_api_reference_has_exactly_the_public_names():
    page = (ROOT / "docs/reference.md").read_text("utf-8")
    names = re.findall(r"(?m)^::: pytest_agentreplay\.(.*)", page)
    assert sorted(names) == pytest_agentreplay.__all__


def test_the_coding_agents_page_lists_exactly_the_public_fields_of_the_context():
    page = (ROOT / "docs/coding-agents.md").read_text("utf-8")
    sentence = page.partition("`AgentContext`, which has")[2].partition(".")[0]
    names = [field.name for field in dataclasses.fields(pytest_agentreplay.AgentContext)]
    assert re.findall(r"`(\w+)`", sentence) == [name for name in names if name[0] != "_"]
