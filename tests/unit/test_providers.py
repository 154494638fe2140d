import pkgutil
import subprocess
import sys
from importlib import import_module

import pytest

from pytest_agentreplay._providers import known
from pytest_agentreplay._providers.registry import PROVIDERS
from pytest_agentreplay._providers.variables import placeholders


@pytest.mark.parametrize("name", [file.name for file in pkgutil.iter_modules(known.__path__)])
def test_the_registry_lists_each_providers_file(name):
    file = import_module(f"{known.__name__}.{name}")
    for provider in getattr(file, "PROVIDERS", None) or [file.PROVIDER]:
        assert provider in PROVIDERS


def test_what_a_replay_imports_loads_no_dialect_machinery_and_no_dotenv_parser():
    code = (
        "import pathlib, sys; "
        "from pytest_agentreplay._providers import dialects, endpoints, variables; "
        "variables.placeholders(may_record=False, root=pathlib.Path()); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    names = {module.rpartition(".")[2] for module in loaded}
    assert "registry" in names
    assert not names & {"bodies", "meaning", "dotenv", "msgspec"}


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_dotenv_is_read_however_it_was_saved(encoding, newline, tmp_path, monkeypatch, caplog):
    names = {"GROQ_API_KEY", "XAI_API_KEY", "VOYAGE_API_KEY", "TAVILY_API_KEY"}
    for name in names:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)
    lines = ["GROQ_API_KEY=dummy", "# café", "not a binding", "", "VOYAGE_API_KEY=''"]
    lines += ["# TAVILY_API_KEY=dummy", 'export XAI_API_KEY = "dummy"']
    (tmp_path / ".env").write_bytes(newline.join(lines).encode(encoding))
    unset = names & placeholders(may_record=True, root=tmp_path).keys()
    assert unset == {"VOYAGE_API_KEY", "TAVILY_API_KEY"}
    assert not caplog.records
