"""What the tests share: a loopback provider, a mock network, and suites run by a real pytest.

A whole pytest run (fixture ``suite``; its children reach ``provider`` under any host name)::

    def test_a_recorded_call_replays(suite, provider):
        suite.write("test_x.py", SOURCE)
        suite.run("--record").assert_outcomes(passed=1)
        assert len(provider.requests) == 1
        assert suite.lines("test_x/test_a")[0]["type"] == "call"
        suite.run_unplugged("--replay").assert_outcomes(passed=1)

    suite.run("-n2", plugins=["xdist"], env={"CI": "true", "OPENAI_API_KEY": None})
    suite.run(autoload=True)        # every installed plugin, as a user has them
    suite.python("script.py")       # or suite.python("-m", "module"); takes unplugged=True
    process = suite.start("--record"); provider.wait_for(2); process.kill()

In this process (fixture ``network``), ``https://api.openai.com`` and every other name lead to
``provider`` until ``network.unplug()``. ``provider.url`` is its plain loopback address, and its
proxy address too. ``network.lookups`` and ``result.lookups`` list the names that were looked up.

Answers come with a real provider's headers, cookies and compression; a ``Raw`` has only its own.
A model call gets "answer 3 to: <last user text>", and any other path a numbered JSON echo, unless
a script says otherwise (the names come from ``tests.support.provider``)::

    provider.queue(ToolCall("find_order", {"id": 17}), "It has shipped.")
    provider.queue(error(429), DROP, gate)    # no head; hang until the threading.Event is set
    provider.queue(Answer("Slow words", midway=gate), Answer("Small", encoding="br"))
    provider.queue(Raw(chunks=[b"one", gate, b"two", DROP]), Raw(302, headers={"location": "/b"}))
    provider.respond = lambda chat: "Done." if chat.tool_results else ToolCall(chat.tools[0])
    provider.routes["/token"] = Raw(body={"access_token": "..."})    # or a function of the request

A test of behaviour uses public names only, so that it holds while the insides change. Beside
``use_cassette``, ``suite`` and the file's own lines, it has these modules::

    command.main(["check", path])             # agent-replay, in this process
    command.shown(path)                       # the calls, as the product reads them back
    with notices.noticed() as notices: ...    # what blocks log as they end
    seams.set_limit(monkeypatch, "request", 2**20)    # all that has no public name
"""
