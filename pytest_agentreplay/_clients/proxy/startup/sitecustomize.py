"""What a Python child of a covered test loads as it starts.

Some clients, such as aiohttp, read no proxy variables, and some have certificates of their own. So
each connection to another machine becomes a tunnel through the proxy, whose authority every TLS
context trusts. The child's own children get our variables, whatever environment it gives them.

This may run in any Python from 3.7 on, and so imports nothing of the plugin.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # To import `typing` would slow every child down.
if TYPE_CHECKING:
    from typing import Any

_PROXY = os.environ.get("AGENT_REPLAY_PROXY", "")
_AUTHORITY = os.environ.get("AGENT_REPLAY_AUTHORITY", "")
_REPLACED = os.environ.get("AGENT_REPLAY_REPLACED", "{}")
"""As JSON, each variable of ours with the value that it had, and the one that we gave it."""
_SEPARATORS = {"PYTHONPATH": os.pathsep, "NODE_OPTIONS": " "}
"""Of the variables that are lists, in which our part comes first."""
_ENV_OF_POPEN = 11
"""Its place among the arguments, with `self`."""
_NOWHERE = "192.0.2.1"
"""An address that is set aside for examples. It stands in where there is no network to ask."""


class _Address(str):
    """An address that remembers the name which was looked up."""

    name = ""

    def __reduce__(self) -> Any:
        return str, (str(self),)


def _patch_socket(socket: Any) -> None:
    look_up = socket.getaddrinfo

    def getaddrinfo(host: Any, port: Any, *args: Any, **keywords: Any) -> Any:
        name = host.decode("idna") if isinstance(host, bytes) else host
        if not (port and isinstance(name, str)) or _is_own_name(name):
            return look_up(host, port, *args, **keywords)
        try:
            found = look_up(host, port, *args, **keywords)
        except socket.gaierror:
            if keywords.get("flags", sum(args[3:4])) & socket.AI_NUMERICHOST:
                raise
            found = look_up(_NOWHERE, port, *args, **keywords)
        return [(*each[:4], (_named(each[4][0], name), *each[4][1:])) for each in found]

    def tunnelling(connect: Any, success: Any) -> Any:
        def connect_or_tunnel(sock: Any, address: Any) -> Any:
            is_tcp = sock.family in (socket.AF_INET, socket.AF_INET6)
            is_tcp = is_tcp and sock.type == socket.SOCK_STREAM and isinstance(address, tuple)
            host = _remote_host(socket, address[0]) if is_tcp and len(address) > 1 else ""
            if not host:
                return connect(sock, address)
            _tunnel(socket, sock, host, address[1])
            return success

        return connect_or_tunnel

    socket.getaddrinfo = getaddrinfo
    socket.socket.connect = tunnelling(socket.socket.connect, None)
    socket.socket.connect_ex = tunnelling(socket.socket.connect_ex, 0)


def _named(address: str, name: str) -> str:
    named = _Address(address)
    named.name = getattr(name, "name", name)  # asyncio may look an address up again.
    return named


def _is_own_name(name: str) -> bool:
    name = name.lower().rstrip(".")
    if name in ("", "localhost", "ip6-localhost") or name.endswith(".localhost"):
        return True
    return bool(name == sys.modules["socket"].gethostname().lower())


def _remote_host(socket: Any, host: Any) -> str:
    """Its name or address, or nothing if it is this machine."""
    import ipaddress

    name = host.decode("idna") if isinstance(host, bytes) else getattr(host, "name", host)
    if not isinstance(name, str) or _is_own_name(name):
        return ""
    try:
        address = ipaddress.ip_address(name)
    except ValueError:
        return name.encode("idna").decode()
    if address.is_loopback:
        return ""
    try:  # Only an address of this machine can be bound.
        family = socket.AF_INET if address.version == 4 else socket.AF_INET6
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.bind((name, 0))
    except OSError:
        return name if address.version == 4 else f"[{name}]"
    return ""


def _tunnel(socket: Any, sock: Any, host: str, port: int) -> None:
    import _socket
    import binascii

    login, _, address = _PROXY.partition("://")[2].partition("@")
    proxy, _, proxy_port = address.partition(":")
    if sock.family == socket.AF_INET6:
        proxy = f"::ffff:{proxy}"
    password = binascii.b2a_base64(login.encode(), newline=False).decode()
    head = (
        f"CONNECT {host}:{port} HTTP/1.1\r\nHost: {host}:{port}\r\n"
        f"Proxy-Authorization: Basic {password}\r\nAgent-Replay-No-Reply: 1\r\n\r\n"
    )
    timeout = sock.gettimeout()
    sock.settimeout(None)  # On loopback neither step waits, so an event loop is not held up.
    try:
        _socket.socket.connect(sock, (proxy, int(proxy_port)))
        _socket.socket.sendall(sock, head.encode())
    finally:
        sock.settimeout(timeout)


def _patch_ssl(ssl: Any) -> None:
    def trusting(wrap: Any) -> Any:
        def trust_and_wrap(context: Any, *args: Any, **keywords: Any) -> Any:
            if context.protocol != ssl.PROTOCOL_TLS_SERVER and os.path.exists(_AUTHORITY):
                context.load_verify_locations(_AUTHORITY)
            return wrap(context, *args, **keywords)

        return trust_and_wrap

    ssl.SSLContext.wrap_socket = trusting(ssl.SSLContext.wrap_socket)
    ssl.SSLContext.wrap_bio = trusting(ssl.SSLContext.wrap_bio)


def _patch_resolver(resolver: Any) -> None:
    """Keep aiohttp from using aiodns, which would need a network to look a name up."""
    resolver.DefaultResolver = resolver.ThreadedResolver


def _patch_uvloop(uvloop: Any) -> None:
    """Patch the loop that uvicorn prefers, which connects and starts children in native code."""
    import socket

    loop = uvloop.Loop
    create_connection, sock_connect = loop.create_connection, loop.sock_connect

    async def getaddrinfo(self: Any, host: Any, port: Any, **keywords: Any) -> Any:
        return await self.run_in_executor(None, lambda: socket.getaddrinfo(host, port, **keywords))

    async def connect_or_tunnel(self: Any, sock: Any, address: Any) -> Any:
        if isinstance(address, tuple) and _remote_host(socket, address[0]):
            return sock.connect(address)
        return await sock_connect(self, sock, address)

    async def create_or_tunnel(
        self: Any, protocol_factory: Any, host: Any = None, port: Any = None, **keywords: Any
    ) -> Any:
        if keywords.get("sock") or not _remote_host(socket, host):
            return await create_connection(self, protocol_factory, host, port, **keywords)
        if keywords.get("ssl") and keywords.get("server_hostname") is None:
            keywords["server_hostname"] = host
        keywords["sock"] = socket.socket()
        keywords["sock"].connect((host, port))
        return await create_connection(self, protocol_factory, **keywords)

    loop.getaddrinfo = getaddrinfo
    loop.sock_connect, loop.create_connection = connect_or_tunnel, create_or_tunnel
    loop.subprocess_exec = _handing_on(loop.subprocess_exec)
    loop.subprocess_shell = _handing_on(loop.subprocess_shell)


def _patch_subprocess(subprocess: Any) -> None:
    subprocess.Popen.__init__ = _handing_on(subprocess.Popen.__init__, _ENV_OF_POPEN)


def _handing_on(start: Any, place: int = sys.maxsize) -> Any:
    """`start`, with our variables in its `env`. That has a `place`, unless it is only a keyword."""
    import functools

    @functools.wraps(start)
    def start_with_ours(*args: Any, **keywords: Any) -> Any:
        if len(args) > place:
            args = (*args[:place], _with_ours(args[place]), *args[place + 1 :])
        else:
            keywords["env"] = _with_ours(keywords.get("env"))
        return start(*args, **keywords)

    return start_with_ours


def _with_ours(given: Any) -> Any:
    """An environment with those of our variables that it lacks. `node.cjs` does the same."""
    import json

    try:
        items = (os.environ if given is None else given).items()
        env = {os.fsdecode(name): os.fsdecode(value) for name, value in items}
    except (AttributeError, TypeError):
        return given  # Python has its own words for that.
    if env.get("AGENT_REPLAY_PROXY", _PROXY) != _PROXY:
        return given  # This child has cassettes of its own.
    its_own = {name.lower() for name, value in env.items() if value != _PROXY}
    replaced, changes = json.loads(_REPLACED), {}
    for name, (before, ours) in replaced.items():
        if name in _SEPARATORS:
            part = ours[: -len(before) - 1] if before else ours
            if part not in env.get(name, ""):
                changes[name] = _SEPARATORS[name].join(filter(None, [part, env.get(name)]))
        elif name not in env and name.lower() not in its_own:
            changes[name] = ours
    if not changes:
        return given
    replaced.update({name: [env.get(name), value] for name, value in changes.items()})
    return {**env, **changes, "AGENT_REPLAY_REPLACED": json.dumps(replaced)}


class _Finder:
    """What patches a module when the child imports it. A child that needs none pays nothing."""

    def __init__(self, patches: dict[str, Any]) -> None:
        self._patches = patches

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        patch = self._patches.pop(name, None)
        if patch is None:
            return None
        from importlib.util import find_spec

        try:
            spec = find_spec(name)
        finally:
            self._patches[name] = patch  # The caller may only be asking whether it exists.
        if spec and spec.loader:
            spec.loader = _Loader(spec, patch)  # type: ignore[assignment]
        return spec


class _Loader:
    """A module's own loader, with a patch after it."""

    def __init__(self, spec: Any, patch: Any) -> None:
        self._spec, self._loader, self._patch = spec, spec.loader, patch

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        self._patch(module)


def _load_the_hidden_one() -> None:
    """Load the child's own `sitecustomize`, whose place ours has taken."""
    folder, ours = os.path.dirname(__file__), sys.modules.pop(__name__)
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


def _start() -> None:
    patches = {
        "socket": _patch_socket,
        "ssl": _patch_ssl,
        "subprocess": _patch_subprocess,
        "aiohttp.resolver": _patch_resolver,
        "uvloop": _patch_uvloop,
    }
    for name in patches.keys() & sys.modules.keys():
        patches.pop(name)(sys.modules[name])
    sys.meta_path.insert(0, _Finder(patches))


if __name__ == "sitecustomize":
    try:
        _load_the_hidden_one()
    finally:
        if _PROXY:
            _start()
