"""The adapters under a real pytest, where clients are imported after the patches were made."""

import threading

from tests.support.provider import Raw

SOURCE = """
    import asyncio
    import threading

    URL = "https://api.example.com"

    def test_requests():
        import requests
        assert requests.post(URL, data="Where is order 17?").json()["body"].startswith("Where")

    def test_urllib():
        from urllib.request import urlopen
        assert b"answer" in urlopen(URL).read()

    def test_aiohttp():
        import aiohttp

        async def main():
            async with aiohttp.request("GET", URL) as response:
                return await response.json()

        assert asyncio.run(main())["method"] == "GET"

    def test_a_stream_that_stays_open():
        import requests
        greeted = threading.Event()

        def listen():
            try:
                for _ in requests.get(URL + "/events", stream=True).iter_lines():
                    greeted.set()
            except requests.RequestException:
                pass

        threading.Thread(target=listen, daemon=True).start()
        assert greeted.wait(20)
        assert requests.get(URL).ok
"""


def test_clients_imported_late_record_replay_and_miss(suite, provider):
    provider.routes["/events"] = Raw(
        chunks=["data: hello\n\n", threading.Event()], headers={"content-type": "text/event-stream"}
    )
    suite.write("test_x.py", SOURCE)
    suite.run("--record").assert_outcomes(passed=4)
    assert len(suite.lines("test_x/test_a_stream_that_stays_open", "call")) == 2

    suite.edit("test_x.py", "order 17", "order 18")
    result = suite.run_unplugged("--replay").assert_outcomes(passed=3, failed=1)
    assert "No recorded answer for POST https://api.example.com/" in result.output
    assert not result.lookups


def test_a_pycurl_handle_reaches_loopback_after_a_recorded_call(suite, provider):
    suite.write(
        "test_x.py",
        f"""
        import pycurl

        def test_a(agent_replay):
            curl = pycurl.Curl()
            for url in "http://api.example.com/first", "{provider.url}/second":
                curl.setopt(pycurl.URL, url)
                assert url.rpartition("/")[2] in curl.perform_rs()
            assert len(agent_replay.calls) == 1
        """,
    )
    suite.run("--record", "-o", "agent_replay_prove=false").assert_outcomes(passed=1)
    suite.run("--replay").assert_outcomes(passed=1)
