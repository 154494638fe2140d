"""The environment that sends a child's calls to the proxy."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from pathlib import Path

from .gateway import Entry
from .route import TRUST_VARIABLES

_STARTUP = Path(__file__).with_name("startup")
_PROXIES = "http_proxy", "https_proxy", "all_proxy"
_IF_SET = "grpc_proxy", "npm_config_proxy", "npm_config_https_proxy"
"""These would overrule the usual ones."""
_LOOPBACK = "localhost,127.0.0.1,::1,0.0.0.0"


def proxy_variables(url: str, no_proxy: str) -> dict[str, str]:
    """The variables that name a proxy, in both cases of letters unless this is Windows."""
    lower = {**dict.fromkeys(_PROXIES, url), "no_proxy": no_proxy}
    upper = {name.upper(): value for name, value in lower.items()}
    return upper if os.name == "nt" else upper | lower


def changes_for(env: Mapping[str, str], entry: Entry) -> dict[str, str]:
    """What to lay over `env`. The user's own proxies and certificates are the pass's to use."""
    hook = json.dumps(str(_STARTUP / "node.cjs"), ensure_ascii=False)  # Node's way of quoting.
    changes = {
        **proxy_variables(entry.url, _LOOPBACK),
        **{name: entry.url for name in env if name.lower() in _IF_SET},
        **dict.fromkeys(TRUST_VARIABLES, entry.bundle),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(_STARTUP), env.get("PYTHONPATH")])),
        "NODE_OPTIONS": " ".join(filter(None, [f"--require {hook}", env.get("NODE_OPTIONS")])),
        "SYSTEM_WGETRC": entry.wgetrc,
        "AGENT_REPLAY_PROXY": entry.url,
        "AGENT_REPLAY_AUTHORITY": entry.authority,
    }
    if not env.get("NODE_EXTRA_CA_CERTS"):
        changes["NODE_EXTRA_CA_CERTS"] = entry.authority  # Node would parse a bundle as it starts.
    # The start-up modules hand these on to a grandchild that lacks them. The stub of an MCP server
    # takes them back, since its server is recorded by its messages.
    replaced = {name: [env.get(name), value] for name, value in changes.items()}
    return {**changes, "AGENT_REPLAY_REPLACED": json.dumps(replaced)}
