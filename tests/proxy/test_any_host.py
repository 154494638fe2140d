"""The proxy as the way to any host: whom it lets in, whom it trusts, and what it cannot record."""

import base64
import http.client
import json
import os
import socket
import socketserver
import subprocess
import threading
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import pytest
import trustme
from websockets.sync.server import serve

from pytest_agentreplay import AgentReplayError, AgentReplayWarning, CassetteMiss
from tests.proxy.programs import URL, curl, needs, output, python, try_curl
from tests.support import seams
from tests.support.notices import noticed
from tests.support.provider import DROP, Raw
from tests.support.suite import KEYS

pytestmark = needs("curl")


def a_childs(variable):
    return output("sh", "-c", f'printf %s "${variable}"')


def ask_the_proxy(url, method, target, password):
    login = base64.b64encode(f"agent-replay:{password}".encode()).decode()
    header = "" if password is None else f"Proxy-Authorization: Basic {login}\r\n"
    with socket.create_connection((url.hostname, url.port), timeout=60) as connection:
        connection.sendall(f"{method} {target} HTTP/1.1\r\nHost: a\r\n{header}\r\n".encode())
        with closing(http.client.HTTPResponse(connection)) as response:
            response.begin()
    return response


def test_it_listens_on_loopback_and_asks_for_its_password(covered, provider, cassette):
    with covered("record"):
        url = urlsplit(a_childs("HTTPS_PROXY"))
        for call in ("CONNECT", "api.acme.test:443"), ("GET", "http://api.acme.test/"):
            for password in None, "", url.password[:-1], "é":
                response = ask_the_proxy(url, *call, password)
                assert response.status == 407
                assert response.headers["proxy-authenticate"].startswith("Basic realm=")
    with covered("record"):
        assert urlsplit(a_childs("HTTPS_PROXY")).password != url.password
    assert url.hostname == "127.0.0.1"
    assert not provider.requests
    assert not cassette.exists()


def test_a_request_that_names_no_host_gets_400(covered):
    with covered("record"):
        url = urlsplit(a_childs("HTTPS_PROXY"))
        for call in [
            ("GET", "/things"),
            ("GET", "ftp://api.acme.test/"),
            ("GET", "http://api.acme.test:port/"),
            ("CONNECT", "api.acme.test"),
            ("CONNECT", "api.acme.test:99999"),
            ("CONNECT", "api.acme.test:443/path"),
        ]:
            assert ask_the_proxy(url, *call, url.password).status == 400, call


def test_the_host_gets_neither_our_password_nor_the_headers_of_the_connection(covered, provider):
    with covered("record"):
        curl("-H", "Host: tenant.acme.test", "-H", "X-Own: 1", URL)
        curl("-H", "Connection: X-Hop", "-H", "X-Hop: 1", "http://api.acme.test/")
    tunnelled, plain = (each.headers for each in provider.requests)
    assert (tunnelled["host"], tunnelled["x-own"]) == ("tenant.acme.test", "1")
    assert not [name for name in plain if name.lower().startswith(("proxy-", "x-hop"))]


def test_a_stream_reaches_the_child_as_it_comes(covered, provider):
    provider.queue(Raw(chunks=["one\n", gate := threading.Event(), "two\n"]))
    command = ["curl", "-qsSN", URL]
    with covered("record"), subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        assert child.stdout.readline() == b"one\n"
        gate.set()
        assert child.stdout.read() == b"two\n"


def test_large_bodies_go_both_ways_whole(both, provider, tmp_path):
    (tmp_path / "up").write_bytes(data := bytes(range(256)) * 2**13)
    provider.queue(Raw(body=data * 2))

    def act():
        curl("--data-binary", f"@{tmp_path / 'up'}", "-o", tmp_path / "down", URL)
        return (tmp_path / "down").read_bytes()

    assert both(act) == data * 2
    assert provider.requests[0].body == data


def test_a_connection_that_breaks_does_so_for_the_child_too(both, provider):
    provider.queue(DROP, Raw(chunks=["half", DROP]))
    dropped, cut = both(lambda: [try_curl(URL).returncode for _ in range(2)])
    assert (dropped, cut) == (52, 18)  # curl's "empty reply" and "partial file".


def test_a_body_past_the_limit_gets_the_usual_refusal(covered, provider):
    with pytest.raises(AgentReplayError, match="larger than the limit"), covered("record"):
        curl("-H", f"Content-Length: {2**40}", "-d", "x", URL)
    assert not provider.requests


@pytest.mark.parametrize("fault", ["another authority", "another name"])
def test_a_host_with_a_bad_certificate_is_refused(covered, provider, monkeypatch, tmp_path, fault):
    if fault == "another name":
        monkeypatch.setattr(provider.tls_context, "sni_callback", None)
    else:
        trustme.CA().cert_pem.write_to_path(tmp_path / "other.pem")
        for name, value in os.environ.copy().items():
            if value == str(provider.ca_file):
                monkeypatch.setenv(name, str(tmp_path / "other.pem"))
    with noticed() as notices, covered("record"):
        assert try_curl(URL).returncode != 0
    assert not provider.requests
    assert "refused the certificate of api.acme.test" in str(notices)


def test_a_host_is_trusted_by_the_childs_own_variables(covered, provider, monkeypatch):
    for name, value in os.environ.copy().items():
        if value == str(provider.ca_file):
            monkeypatch.delenv(name)
    with covered("record"):
        assert "/things" in curl(URL, env={**os.environ, "CURL_CA_BUNDLE": str(provider.ca_file)})


def test_a_child_that_does_not_trust_the_proxy_fails_its_test(covered, provider):
    pinned = "--cacert", provider.ca_file, URL
    with (
        pytest.raises(AgentReplayError, match=r"(?s)does not trust.*live_hosts"),
        covered("record"),
    ):
        try_curl(*pinned)
    with covered("replay", live_hosts=["api.acme.test"]):
        assert "/things" in curl(*pinned)


def test_a_child_that_hangs_up_on_our_certificate_fails_its_test_on_replay(covered):
    source = f"import ssl; ssl.get_server_certificate(({urlsplit(URL).hostname!r}, 443))"
    with pytest.warns(AgentReplayWarning, match="Replay will refuse.*hung up"), covered("record"):
        python(source)
    with pytest.raises(CassetteMiss, match=r"(?s)hung up.*live_hosts"), covered("replay"):
        python(source)


def test_a_child_gets_no_session_ticket_that_could_cross_its_first_request(both):
    source = """if True:
        import http.client
        connection = http.client.HTTPSConnection("api.acme.test")
        connection.request("GET", "/things")
        connection.getresponse().read()
        print(connection.sock.version(), connection.sock.session.has_ticket)
    """
    assert both(lambda: python(source)) == "TLSv1.3 False\n"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_process_leaves_no_folder_behind(suite):
    source = """
        import os, subprocess
        from pytest_agentreplay import use_cassette

        if not os.fork():
            for _ in range(2):
                with use_cassette("cassette.jsonl", "replay"):
                    subprocess.run('test -s "$SSL_CERT_FILE" && echo trusted', shell=True)
            os._exit(0)
        os.wait()
    """
    assert suite.python(suite.write("job.py", source)).output.split() == ["trusted"] * 2
    assert not list(suite.temp.iterdir())


def test_a_live_path_goes_out_and_the_rest_of_its_host_does_not(covered, provider):
    live = covered("replay", live_hosts=["api.acme.test/health"])
    with pytest.raises(CassetteMiss, match="/things"), live:
        curl("https://api.acme.test/health", URL)
    assert [each.path for each in provider.requests] == ["/health"]


@pytest.mark.parametrize("live_hosts", [[], ["*.test"]], ids=["recorded", "live"])
def test_the_users_own_proxy_and_no_proxy_hold_for_live_calls(
    covered, provider, monkeypatch, live_hosts
):
    monkeypatch.setenv("HTTPS_PROXY", provider.url)
    monkeypatch.setenv("NO_PROXY", "other.test, .inner.test")
    with covered("record", live_hosts=live_hosts) as replay:
        curl(URL, "https://db.inner.test/", "https://winner.test/")
    assert [each.proxied for each in provider.requests] == [True, False, True]
    assert len(replay.calls) == (0 if live_hosts else 3)


def test_secrets_of_a_childs_call_and_environment_stay_off_the_disk(covered, cassette):
    token, own = "k3y-Zx81Qm47Lp02Vb95", "Hd73Ns16Tf48Wq20Jc59"
    with covered("record"):
        env = {**os.environ, "ACME_API_KEY": own}
        seen = curl("-H", f"Authorization: Bearer {token}", "-d", f"{token} {own}", URL, env=env)
    assert f"{token} {own}" in seen
    assert token not in cassette.read_text()
    assert own not in cassette.read_text()


def test_a_child_that_outlives_its_block_writes_into_no_other_cassette(covered, provider, cassette):
    command = ["sh", "-c", f"read go; curl -qsS {URL}"]
    with covered("record"):
        child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    with noticed() as notices, covered("record"):
        answer = json.loads(child.communicate("\n", timeout=60)[0])
    assert "its cassette is closed" in answer["error"]["message"]
    assert "left running was refused a call to api.acme.test" in str(notices)
    assert not provider.requests
    assert not cassette.exists()


def test_a_child_with_a_proxys_env_has_any_host_and_never_the_real_key(covered, provider):
    def call(proxy):
        env = {**os.environ, **proxy.env}
        key = f"Authorization: Bearer {env['OPENAI_API_KEY']}"
        return curl("-H", key, "https://api.openai.com/v1/things", env=env)

    with covered("record") as replay, replay.proxy() as proxy:
        call(proxy)
    assert provider.requests[0].headers["authorization"] == f"Bearer {KEYS['OPENAI_API_KEY']}"
    with covered("replay") as replay, replay.proxy() as proxy:
        assert "/v1/things" in call(proxy)


def test_an_agent_has_any_host(covered):
    for mode in "record", "replay":
        with covered(mode) as replay:
            run = replay.run_agent("exec", ["curl", "-qsS", URL])
        assert [call.request.url for call in run.calls] == [URL]


@contextmanager
def running(server):
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with server:
        yield server.socket.getsockname()[1]
        server.shutdown()


class Greeter(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.sendall(b"hello")
        self.request.recv(9)


def only_http_2(provider):
    """As a gRPC server is."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with provider.tls_context.wrap_socket(self.request, server_side=True) as secure:
                secure.sendall(b"hello" * secure.recv(99).startswith(b"PRI * HTTP/2.0"))

    return socketserver.TCPServer(("127.0.0.1", 0), Handler)


UNRECORDABLE = {
    "WebSocket": (
        lambda provider: serve(
            lambda it: it.send("hello"), "127.0.0.1", 0, ssl=provider.tls_context
        ),
        "from websockets.sync.client import connect\n"
        "with connect(f'wss://live.acme.test:{port}/a') as it: print(it.recv())",
    ),
    "HTTP/2": (
        only_http_2,
        "context = ssl.create_default_context(); context.set_alpn_protocols(['h2'])\n"
        "it = context.wrap_socket(socket.create_connection(address), server_hostname=address[0])\n"
        "it.sendall(b'PRI * HTTP/2.0\\r\\n\\r\\nSM\\r\\n\\r\\n'); print(it.recv(5).decode())",
    ),
    "server first": (
        lambda provider: socketserver.TCPServer(("127.0.0.1", 0), Greeter),
        "print(socket.create_connection(address).recv(5).decode())",
    ),
}


@pytest.mark.parametrize("kind", UNRECORDABLE)
def test_what_cannot_be_recorded_warns_and_is_refused_on_replay(
    covered, provider, monkeypatch, kind
):
    server, source = UNRECORDABLE[kind]
    if kind == "server first":
        seams.set_patience(monkeypatch, "silence", 0.01)
    with running(server(provider)) as port:
        start = f"import socket, ssl; port = {port}; address = 'live.acme.test', port\n"
        told = "Replay will refuse .* live.acme.test.* cannot be recorded.* agent_replay_live_hosts"
        with pytest.warns(AgentReplayWarning, match=told), covered("record"):
            assert python(start + source) == "hello\n"
        with pytest.raises(CassetteMiss, match=r"(?s)live.acme.test.*cannot be recorded"):  # noqa: SIM117
            with covered("replay"):
                assert "hello" not in python(start + source)
        with covered("replay", live_hosts=["live.acme.test"]):
            assert python(start + source) == "hello\n"
