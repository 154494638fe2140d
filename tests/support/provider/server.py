"""HTTP/1.1 on one loopback port: plain, over TLS, and as a proxy that leads only to itself."""

import contextlib
import socket
import socketserver
import ssl
import sys
import threading
from http.server import BaseHTTPRequestHandler
from urllib.parse import urlsplit

from tests.support.provider.compression import compressor
from tests.support.provider.exchange import DROP, Request, to_json

TLS_HANDSHAKE = b"\x16"
POLL_SECONDS = 0.02


def to_bytes(body):
    if isinstance(body, bytes):
        return body
    # A lone surrogate becomes its JSON escape.
    return (body if isinstance(body, str) else to_json(body)).encode(errors="backslashreplace")


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 256

    def __init__(self, reply_to, tls_context):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.reply_to = reply_to
        self.tls_context = tls_context
        self.connections = set()
        self.faults = []
        self._stopping = False
        threading.Thread(target=self.serve_forever, args=[POLL_SECONDS], daemon=True).start()

    def wait(self, event):
        while not event.wait(POLL_SECONDS):
            if self._stopping:
                raise ConnectionAbortedError

    def handle_error(self, request, client_address):
        # Clients hang up at will. Anything else is a fault of the script or of this server.
        fault = sys.exc_info()[1]
        if not isinstance(fault, OSError) and not self._stopping:
            self.faults.append(fault)

    def stop(self):
        self._stopping = True
        self.shutdown()
        self.server_close()
        for connection in self.connections.copy():
            with contextlib.suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    tunnelled = False

    def setup(self):
        if self.request.recv(1, socket.MSG_PEEK) == TLS_HANDSHAKE:
            self.request = self.server.tls_context.wrap_socket(self.request, server_side=True)
        self.server.connections.add(self.request)
        super().setup()

    def finish(self):
        super().finish()
        self.server.connections.discard(self.request)
        if isinstance(self.request, ssl.SSLSocket):
            self.request.close()  # The base class knows only the plain socket.

    def log_message(self, *args):
        pass

    def do_CONNECT(self):
        self.send_response_only(200)
        self.end_headers()
        self.finish()
        self.setup()
        self.tunnelled = True
        self.close_connection = False

    def _serve(self):
        absolute = not self.path.startswith("/")
        target = urlsplit(self.path if absolute else f"//{self.headers['host']}{self.path}")
        request = Request(
            method=self.command,
            host=target.hostname,
            path=target.path,
            query=target.query,
            headers=self.headers,
            body=self._read_body(),
            tls=isinstance(self.request, ssl.SSLSocket),
            proxied=absolute or self.tunnelled,
        )
        reply = self.server.reply_to(request)
        if reply is DROP:
            self.close_connection = True
        elif reply.chunks is None:
            self._send_whole(reply)
        else:
            self._send_chunks(reply)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = _serve

    def _read_body(self):
        if "chunked" not in self.headers.get("transfer-encoding", "").lower():
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        chunks = []
        while size := self._read_chunk_size():
            chunks.append(self.rfile.read(size))
            self.rfile.readline()
        while self.rfile.readline().strip():
            pass  # Trailers.
        return b"".join(chunks)

    def _read_chunk_size(self):
        line = self.rfile.readline()
        if not line.endswith(b"\n"):
            raise ConnectionResetError
        return int(line.partition(b";")[0], 16)

    def _send_head(self, reply, headers):
        if reply.encoding:
            headers["content-encoding"] = reply.encoding
        if not isinstance(reply.body, bytes):
            is_text = isinstance(reply.body, str)
            headers["content-type"] = "text/plain; charset=utf-8" if is_text else "application/json"
        headers |= {name.lower(): value for name, value in reply.headers.items()}
        self.send_response_only(reply.status)
        for name, values in headers.items():
            for value in values if isinstance(values, list) else [values]:
                self.send_header(name, str(value))
        self.end_headers()

    def _send_whole(self, reply):
        compress, trailer = compressor(reply.encoding)
        body = compress(to_bytes(reply.body)) + trailer()
        self._send_head(reply, {"content-length": len(body)})
        if self.command != "HEAD":
            self.wfile.write(body)

    def _send_chunks(self, reply):
        compress, trailer = compressor(reply.encoding)
        self._send_head(reply, {"transfer-encoding": "chunked"})
        if self.command == "HEAD":
            return
        for chunk in reply.chunks:
            if chunk is DROP:
                self.close_connection = True
                return
            if isinstance(chunk, threading.Event):
                self.server.wait(chunk)
            else:
                self._send_chunk(compress(to_bytes(chunk)))
        self._send_chunk(trailer())
        self.wfile.write(b"0\r\n\r\n")

    def _send_chunk(self, data):
        if data:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))
