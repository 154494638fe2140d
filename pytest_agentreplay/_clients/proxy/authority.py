"""The certificate authority by which the proxy ends a client's TLS. It lasts for one process.

Its key stays in memory. Its folder holds only certificates, which are no secret.
"""

from __future__ import annotations

import contextlib
import functools
import os
import shutil
import ssl
import tempfile
import weakref
from pathlib import Path

import trustme
from cryptography.hazmat.primitives import serialization

from ..._support.hashing import sha256
from .route import Route


class Authority:
    """The maker of certificates for any host."""

    def __init__(self) -> None:
        self._ca = trustme.CA(path_length=0, organization_name="pytest-agent-replay")
        self._certificate = self._ca.cert_pem.bytes()
        self.context_for = functools.lru_cache(maxsize=256)(self._context_for)

    def own_file(self) -> str:
        """A file with its certificate alone."""
        return self._file(self._certificate)

    def wgetrc(self, usual: str) -> str:
        """The settings in `usual`, and one more. wget takes certificates from no variable."""
        settings = Path(usual).read_bytes() if Path(usual).is_file() else b""
        return self._file(settings + b"\nca_certificate = %b\n" % os.fsencode(self.own_file()), "")

    def bundle(self, route: Route) -> str:
        """A file with all that the client trusted before, too. Some of its calls pass us by."""
        parts = [self._certificate]
        for path in route.usual_roots(), *route.more_roots:
            with contextlib.suppress(OSError):  # The first live call names it.
                parts.append(Path(path).read_bytes())
        return self._file(b"\n".join(dict.fromkeys(parts)))

    def remove_files(self) -> None:
        """Remove its files. Each is written again when it is next asked for."""
        if folder := vars(self).pop("_folder", None):
            shutil.rmtree(folder, ignore_errors=True)

    @functools.cached_property
    def _folder(self) -> Path:
        folder = Path(tempfile.mkdtemp(prefix="agent-replay-trust-"))
        weakref.finalize(self, _remove, folder, os.getpid())
        return folder

    def _file(self, data: bytes, suffix: str = ".pem") -> str:
        path = self._folder / f"{sha256(data).hexdigest()[:16]}{suffix}"
        if not path.exists():
            self._write(path, data)
        return str(path)

    def _write(self, path: Path, data: bytes) -> None:
        self._folder.mkdir(0o700, parents=True, exist_ok=True)  # It may be in a test's `tmp_path`.
        path.write_bytes(data)

    def _context_for(self, host: str) -> ssl.SSLContext:
        leaf, password = self._ca.issue_cert(host), os.urandom(32).hex().encode()
        key = serialization.load_pem_private_key(leaf.private_key_pem.bytes(), None).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.BestAvailableEncryption(password),
        )
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols(["http/1.1", "h2"])  # The second for gRPC, which has no other.
        context.sni_callback = self._take_name
        # On loopback a ticket comes just as the first request is written. A client that reads in
        # another thread, as websockets' does, may then lose that request.
        context.num_tickets = 0
        # `ssl` reads a host's key only from a file, so it is there for a moment, encrypted.
        path = self._folder / "host"
        self._write(path, key + leaf.cert_chain_pems[0].bytes())
        try:
            context.load_cert_chain(path, password=password)
        finally:
            path.unlink()
        return context

    def _take_name(
        self, connection: ssl.SSLSocket | ssl.SSLObject, name: str | None, context: object
    ) -> None:
        """A client may ask for a tunnel to an address, and expect a certificate for a name."""
        if name:
            with contextlib.suppress(ValueError):  # The client then turns the other one down.
                connection.context = self.context_for(name)


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # A forked child runs this too.
        shutil.rmtree(folder, ignore_errors=True)
