"""A value that turns out to be a secret leaves the run's other cassettes, in any spelling."""

import base64
import json
import uuid
from urllib.parse import quote

import pytest

from pytest_agentreplay import use_cassette
from tests.support.provider import Raw
from tests.support.stand_ins import stand_in

URL = "http://api.example.test/things"


def in_base64(before, encode=base64.b64encode):
    return lambda ticket: encode(f"{before}{ticket}?>~".encode()).decode()


def in_lines(lines_before, end="\n"):
    """As in mail, where a line of base64 holds 57 bytes. One ends within the ticket."""
    before = "x" * (57 * lines_before + 50)
    return lambda ticket: (
        base64.encodebytes(f"{before}{ticket}".encode()).decode().replace("\n", end)
    )


SPELLINGS = {
    "base64 in lines": in_lines(0),
    "base64 in many lines with CRLF": in_lines(200, "\r\n"),
    "base64": lambda ticket: base64.b64encode(ticket.encode()).decode(),
    "base64, one byte in": in_base64("a"),
    "base64, two bytes in": in_base64("ab"),
    "base64 for URLs": in_base64("??>", base64.urlsafe_b64encode),
    "base64 after a prefix": lambda ticket: "v1_" + in_base64("")(ticket),
    "long base64": lambda ticket: base64.b64encode(ticket.join(["x" * 999] * 2).encode()).decode(),
    "base64 of a long word": lambda ticket: in_base64("x" * 50)(ticket + "y" * 3000),
    "before a long word": lambda ticket: f"/d/{ticket}/{'ab12' * 900}",
    "after a long word": lambda ticket: f"/d/{'ab12' * 900}/{ticket}",
    "in a URL": lambda ticket: quote(f"a b={ticket}&c", safe=""),
    "within a word": lambda ticket: f"id{ticket}v2",
}


@pytest.fixture(params=["one word", "many words", "no word", "short"])
def ticket(request):
    """Each test has its own, since a process sweeps for a secret only once."""
    name = uuid.uuid5(uuid.NAMESPACE_URL, request.node.nodeid)
    return {
        "one word": f"Zq8X{name.hex[:20]}",
        "many words": f"Zq8X{name.hex[:5]}.{name.hex[5:17]}/{name.hex[17:22]}",
        "no word": f"Zq8X/{name.hex[:6]}/{name.hex[6:12]}",
        "short": f"Zq8X{name.hex[:8]}",
    }[request.param]


def give_away(bench, ticket):
    with use_cassette(bench.path.with_name("later.jsonl"), "record"):
        bench.ask("Hello", headers={"authorization": f"Bearer {ticket}"})


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_secret_leaves_a_closed_cassette_in_any_spelling(bench, provider, ticket, spelling):
    def fetch(_):
        return bench.client.get(URL).json()["note"]

    provider.routes["/things"] = Raw(body={"note": SPELLINGS[spelling](ticket)})
    live = bench.record(fetch)
    written = json.dumps(live)[1:-1]
    assert written in bench.text()
    give_away(bench, ticket)
    assert written not in bench.text()
    assert stand_in(ticket) in bench.replay(fetch)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_request_that_has_lost_a_secret_so_still_replays(bench, provider, ticket, spelling):
    def send(ticket):
        return lambda _: bench.client.post(URL, json={"note": SPELLINGS[spelling](ticket)}).text

    provider.routes["/things"] = Raw(body="Thanks.")
    bench.record(send(ticket))
    give_away(bench, ticket)
    assert stand_in(ticket) in bench.text()
    assert bench.replay(send(ticket)) == "Thanks."
    assert "note" in bench.misses(send(ticket.replace("8X", "9Y")))


@pytest.mark.parametrize("is_closed", [True, False], ids=["closed", "open"])
def test_a_secret_that_a_stream_has_split_leaves_another_cassette(
    bench, provider, ticket, is_closed
):
    def listen(_):
        lines = bench.client.get(URL).text.split()[1::2]
        return "".join(json.loads(line)["choices"][0]["delta"]["content"] for line in lines)

    pieces = [ticket[at : at + 5] for at in range(0, len(ticket), 5)]
    events = (json.dumps({"choices": [{"delta": {"content": each}}]}) for each in pieces)
    body = "".join(f"data: {each.replace(' ', '')}\n\n" for each in events)
    provider.routes["/things"] = Raw(headers={"content-type": "text/event-stream"}, body=body)
    with bench.open("record"):
        assert listen(None) == ticket
        if not is_closed:
            give_away(bench, ticket)
    if is_closed:
        give_away(bench, ticket)
    assert bench.replay(listen) == stand_in(ticket)
