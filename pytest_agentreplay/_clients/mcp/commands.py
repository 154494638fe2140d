"""What the command of an MCP server tells: the server's name, and the secrets that it is given."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import PureWindowsPath
from typing import NamedTuple

from ..._engine.runtime import runtime
from ..._engine.session import Session
from ..._matching.volatile.ids import mentions
from ..._matching.volatile.places import ROOT
from ..._secrets.names import is_named_as_secret, is_secret_header
from ..._secrets.stand_ins import digest
from ..._support.model import Edit, apply_edits

_LAUNCHER = re.compile(
    r"(?:python|pypy|py)w?[\d.]*|uvx?|pipx|poetry|pdm|hatch|fastmcp|node|npx|npm|pnpm|pnpx|yarn"
    r"|bunx?|deno|tsx|docker|podman|java|dotnet|go|ruby|php|env|sh|bash|cmd"
)
_VERBS = frozenset("run exec tool dlx x /c".split())
_OPTIONS_WITH_A_VALUE = frozenset(
    """-W -X -e -p -v -w -r -cp --directory --project --python --from --with --with-requirements
    --with-editable --extra --group --index --index-url --package --registry --prefix --spec --env
    --env-file --volume --mount --name --network --user --workdir --platform --pull --publish
    --entrypoint --label --add-host --require --import --loader""".split()
)
_VERSION = re.compile(r"(?<=\w)(?:@|==|:(?!.*/)).*")
_OF_THE_STUB = ("LC_CTYPE", "__CF_USER_TEXT_ENCODING", "PWD", "SHLVL", "_")
"""Python and shells set these by themselves."""


class Identity(NamedTuple):
    """A server as its calls name it."""

    name: str
    headers: dict[str, str]
    """Fingerprints of how it was started, which tell servers of one name apart."""


class Start(NamedTuple):
    """How a client has started a server."""

    command: Sequence[str]
    env: Mapping[str, str]
    cwd: str

    def introduce(self, session: Session) -> Identity:
        """Tell the session of the secrets and folders that the server's answers may quote."""
        self._tell_secrets(session)
        self._tell_temporary_folders(session)
        command = list(map(session.with_markers, self.command))
        name, rest = _name_and_rest(command)
        arguments = [value for option, value in _named(rest) if not _holds_a_secret(option)]
        variables = [
            session.with_markers(f"{variable}={value}")
            for variable, value in sorted(self.env.items())
            if os.environ.get(variable) != value and variable not in _OF_THE_STUB
            if not is_named_as_secret(variable)
        ]
        folder = session.with_markers(self.cwd)
        variables += [folder] * (self.cwd != os.getcwd())
        told = {"mcp-arguments": arguments, "mcp-environment": variables}
        headers = {name: _summed_up(texts, session) for name, texts in told.items() if texts}
        return Identity(session.redact(name), headers)

    def _tell_temporary_folders(self, session: Session) -> None:
        """Those from `tempfile` are otherwise renamed only once a request has named them."""
        text = "\n".join([*self.command, *(self.env[name] for name in sorted(self.env)), self.cwd])
        for name, above in runtime.generated.temporary.copy().items():
            if above and name in text and name not in os.getcwd():
                for folder in re.findall(rf"{re.escape(above)}[\w.-]*{name}[\w.-]*", text):
                    session.declare_folder("mcp", folder)

    def _tell_secrets(self, session: Session) -> None:
        with session.secrets() as secrets:
            secrets.learn_variables(dict(self.env))
            for option, value in _named(self.command[1:]):
                secrets.learn_variables({_as_variable(option): value})
                secrets.learn_headers([(option.lower(), value)])
                if not option and not re.search(r"^-|[/\\@:]", value):
                    secrets.guess(value)


def _summed_up(texts: Sequence[str], session: Session) -> str:
    """A digest of the texts. The ids that this process made follow it, so that they are renamed."""
    text = ascii(list(map(session.redact, texts)))
    ids = list(mentions(text, runtime.generated.generations))
    rest = apply_edits(text, [Edit(each.start, each.end, "") for each in ids])
    return " ".join([digest(rest)[:6], *(text[each.start : each.end] for each in ids)])


def is_listed(command: Sequence[str], entries: Iterable[str]) -> bool:
    """Whether the setting names its program, or the server that its program runs."""
    name = _name_and_rest(command)[0]
    names = command[0], _program(command[0]), name, PureWindowsPath(name).name
    paths = [f"/{word}".replace("\\", "/") for word in command]
    return any(
        any(fnmatchcase(each, entry) for each in names)
        or ("/" in entry and any(path.endswith(f"/{entry}") for path in paths))
        for entry in entries
    )


def _name_and_rest(command: Sequence[str]) -> tuple[str, Sequence[str]]:
    """A launcher such as `npx` is not the server, but the first thing that it is given is."""
    name, rest = _program(command[0]), list(command[1:])
    index = 0
    while _LAUNCHER.fullmatch(name) and index < len(rest) and rest[index] != "-c":
        word = rest[index]
        if word.startswith("-") or word in _VERBS or re.match(r"\w+=(?!=)", word):
            index += 2 if word in _OPTIONS_WITH_A_VALUE else 1
        else:
            name = _script_or_package(word)
            rest[index] = version[0] if (version := _version_in(word)) else ""
            index += 1
    return name, list(filter(None, rest))


def _program(path: str) -> str:
    return re.sub(r"(?i)\.(?:exe|cmd|bat)$", "", PureWindowsPath(path).name)


def _script_or_package(word: str) -> str:
    """A script is named by its path in the project. One outside it is elsewhere on each machine."""
    path = word.replace("\\", "/").removeprefix(f"{ROOT}/").removeprefix("./")
    is_installed = re.search(r"(?:^|/)(?:site-packages|node_modules|bin|Scripts)/", path)
    if is_installed or re.match(r"/|<replay:|[A-Za-z]:/", path):
        return _program(path)
    return _VERSION.sub("", path)


def _version_in(word: str) -> re.Match[str] | None:
    return None if re.match(r"/|<replay:|[A-Za-z]:[\\/]", word) else _VERSION.search(word)


def _named(arguments: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each argument with the option, variable or header that it is the value of, if any."""
    for before, word in zip(["", *arguments], arguments, strict=False):
        option = before.lstrip("-") if re.fullmatch(r"-[\w-]+", before) and word[:1] != "-" else ""
        while not _holds_a_secret(option) and (
            named := re.fullmatch(r"(?s)-*([\w.-]+)(?:=|: ?(?!//))(.*)", word)
        ):
            yield "", named[1]
            option, word = named.groups()
        yield option, word


def _as_variable(option: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[-.]", "_", option).upper()


def _holds_a_secret(option: str) -> bool:
    return is_named_as_secret(_as_variable(option)) or is_secret_header(option.lower())
