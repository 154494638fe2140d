"""An MCP server without the SDK, which starts at once and can misbehave.

It follows the protocol of 2025-11-25. `--log FILE` notes each method that it is sent.
"""

import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time

lock, replies, released = threading.Lock(), queue.Queue(), threading.Event()
state = {"count": 0, "is_initialized": False}


def send(**message):
    with lock:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def log(text):
    send(method="notifications/message", params={"level": "info", "data": text})


def run(name, arguments, token):
    match name:
        case "count":
            state["count"] += 1
            return state["count"]
        case "work":
            log("starting")
            if token is not None:
                send(
                    method="notifications/progress", params={"progressToken": token, "progress": 1}
                )
        case "hold":
            released.wait()
            log("released")
        case "release":
            threading.Timer(0.05, released.set).start()
        case "later":
            threading.Timer(0.05, log, ["afterwards"]).start()
        case "ask":
            send(id="q", method="elicitation/create", params={"message": "Who?"})
            return replies.get()["result"]["content"]["name"]
        case "start":
            return json.dumps([sys.argv[1:], {name: os.environ.get(name) for name in arguments}])
        case "spawn":
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
            threading.Thread(target=time.sleep, args=[60], daemon=False).start()
            return f"{os.getpid()} {child.pid}"
        case "die":
            os._exit(3)
        case "print":
            print(arguments["text"], flush=True)
    return arguments.get("text", name)


def answer(request):
    method, params = request["method"], request.get("params", {})
    if method == "initialize":
        state["is_initialized"] = True
        about = {"name": "plain", "version": "1"}
        result = {"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": about}
    elif method == "tools/list":
        result = {"tools": [{"name": "echo", "inputSchema": {"type": "object"}}]}
    elif method == "tools/call" and state["is_initialized"]:
        token = params.get("_meta", {}).get("progressToken")
        text = str(run(params["name"], params.get("arguments") or {}, token))
        result = {"content": [{"type": "text", "text": text}], "isError": params["name"] == "fail"}
    else:
        return send(id=request["id"], error={"code": -32601, "message": "Method not found"})
    return send(id=request["id"], result=result)


for line in sys.stdin:
    message = json.loads(line)
    if "--log" in sys.argv:
        with open(sys.argv[sys.argv.index("--log") + 1], "a") as file:
            print(message.get("params", {}).get("name") or message.get("method"), file=file)
    if "method" not in message:
        replies.put(message)
    elif message.get("params", {}).get("name") in ("hold", "ask"):
        threading.Thread(target=answer, args=[message], daemon=True).start()
    elif "id" in message:
        answer(message)
