"""Imports point down, and only the plugin imports pytest."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest_agentreplay

PACKAGE = Path(pytest_agentreplay.__file__).parent
LAYERS = [
    "_ambient _endpoints _errors _figures _files _generated _hooks _hosts _jsonpath _limits "
    "_logins _model _patching _printable _settings _variables",
    "_wire _redact",
    "_cassette _journal _dialects",
    "_matching",
    "_engine",
    "_intercept _steps _proxy _vcr _review _report",
    "_api _agents",
    "_plugin _cli",
    "__init__ __main__",
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names.split()}
CLIENTS = {"httpx", "httpx2", "requests", "urllib3", "aiohttp", "botocore", "websockets"}
SDKS = {"openai", "anthropic", "boto3", "litellm"}


def imports():
    """Each file's top-level part of the package, with each module that it imports."""
    for path in PACKAGE.rglob("*.py"):
        inside = path.relative_to(PACKAGE)
        package = ".".join([PACKAGE.name, *inside.parts[:-1]])
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            names = []
            if isinstance(node, ast.Import):
                names = [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), package)
                names = [f"{module}.{alias.name}" for alias in node.names]
            yield from ((inside.parts[0].removesuffix(".py"), name.split(".")) for name in names)


def test_imports_point_down():
    ours = {(part, name[1]) for part, name in imports() if name[0] == PACKAGE.name}
    assert ("_engine", "_matching") in ours
    assert [(part, other) for part, other in ours if LEVEL[other] > LEVEL[part]] == []


def test_only_the_plugin_imports_pytest_and_nothing_imports_its_internals():
    assert {part for part, name in imports() if name[0] == "pytest"} == {"_plugin"}
    assert [name for _, name in imports() if name[0] == "_pytest"] == []


def test_the_engine_and_all_below_it_know_no_client_and_nothing_imports_an_sdk():
    assert [part for part, name in imports() if name[0] in CLIENTS and LEVEL[part] <= 4] == []
    assert [part for part, name in imports() if name[0] in SDKS] == []
