"""vcrpy's and cassetter's options, in our terms."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from msgspec import structs

from .._matching.content import Parsed, parse_request
from .._secrets.looks import is_credential, looks_generated
from .._secrets.names import is_secret_header
from .._secrets.stand_ins import REDACTED
from .._support.errors import AgentReplayError
from .._support.hosts import HostRule
from .._support.jsonpath import JsonPath, Wildcard, parse_path
from .._support.model import Request
from .._support.settings import Settings
from .._wire.canonical import canonical, content_hash

STANDARD_MATCHERS = frozenset(
    "method uri url scheme host port path query headers body raw_body json_body".split()
)
_HONOURED = frozenset(
    """filter_headers filter_query_parameters filter_post_data_parameters ignore_hosts
    filter_nested_post_data_parameters ignore_localhost ignore_json_paths
    decode_compressed_response serializer cassette_library_dir cassette_dir
    path_transformer""".split()
)
_ADVICE = {
    "record_mode": "the mode is set by --record, --fresh or agent_replay_mode",
    "match_on": "the whole request is matched; agent_replay_ignore leaves parts out",
    "additional_matchers": "see the pytest_agent_replay_normalize hook",
    "allow_playback_repeats": "each call is recorded, however often it is made",
    "before_record_request": "only a move runs it; see pytest_agent_replay_redact and _normalize",
    "before_record_response": "only a move runs it; see the pytest_agent_replay_redact hook",
    "filter_sensitive_data": "see agent_replay_secrets",
    "body_scrub_patterns": "see the pytest_agent_replay_redact hook",
    "drop_unused_requests": "see --agent-replay-prune",
    "allowed_hosts": "see agent_replay_live_hosts",
    "ignore_hosts": 'a pattern is not understood; agent_replay_live_hosts takes "*.example.com"',
}


@dataclass(frozen=True, slots=True)
class Options:
    """The options that a test gave to vcrpy or cassetter, under their names there."""

    values: Mapping[str, Any]
    matchers: Mapping[str, Any] = field(default_factory=dict)
    """Like the next two, what the suite has registered. vcrpy's own are not among them."""
    serializers: Mapping[str, Any] = field(default_factory=dict)
    persister: Any = None

    def listed(self, option: str) -> list[Any]:
        value = self.values.get(option) or ()
        if isinstance(value, str | re.Pattern) or callable(value):
            return [value]
        try:
            return list(value)
        except TypeError:
            raise AgentReplayError(f"The vcr option {option} must be a list.") from None

    def filtered(self, option: str) -> list[str]:
        return list(self.replacements(option))

    def replacements(self, option: str) -> dict[str, Any]:
        """A filter is a name, or a name with a replacement. In our cassettes that is not used."""
        entries = (e if e and isinstance(e, tuple | list) else [e] for e in self.listed(option))
        return {str(name): rest[0] if rest else None for name, *rest in entries}

    def unhonoured(self) -> Iterator[str]:
        for name, value in self.values.items():
            if name == "ignore_hosts":
                is_honoured = all(isinstance(host, str) for host in self.listed(name))
            else:
                is_honoured = name in _HONOURED or (name == "record_mode" and value == "none")
            if value and not is_honoured:
                yield f"{name}: {_ADVICE[name]}" if name in _ADVICE else name

    def added_to(self, settings: Settings) -> Settings:
        hosts = [host for host in self.listed("ignore_hosts") if isinstance(host, str)]
        hosts += ["localhost", "0.0.0.0"] if self.values.get("ignore_localhost") else []
        depth = (Wildcard.ANY_DEPTH,) if self._is_nested else ()
        ignore: list[JsonPath] = [
            *(("headers", name) for name in self.filtered("filter_headers")),
            *(("query", name) for name in self.filtered("filter_query_parameters")),
            *((*depth, name) for name in self.filtered("filter_post_data_parameters")),
        ]
        try:
            ignore += map(parse_path, self.filtered("ignore_json_paths"))
        except ValueError as error:
            raise AgentReplayError(f"The vcr option ignore_json_paths: {error}") from None
        return replace(
            settings,
            live_hosts=(*settings.live_hosts, *(HostRule(host.lower()) for host in hosts)),
            ignore=(*settings.ignore, *ignore),
        )

    def parse(self, request: Request) -> Parsed:
        return self.filtered_out(parse_request(request))

    def filtered_out(self, parsed: Parsed) -> Parsed:
        """The request without its filtered values.

        One that looks like a secret is treated as any other, so it is also taken out of
        responses. An ordinary word is blanked where it stands, and nowhere else.
        """
        secrets, content = list(parsed.credentials), replace(parsed.content)

        def blanked(value: Any, names: list[str], nested: bool = False) -> Any:
            if isinstance(value, list) and nested:
                return [blanked(item, names, nested) for item in value]
            if not isinstance(value, dict) or not names:
                return value
            result = {k: blanked(v, names, nested) if nested else v for k, v in value.items()}
            for name in filter(value.__contains__, names):
                if isinstance(value[name], str) and is_credential(value[name]):
                    secrets.append(value[name])
                else:
                    result[name] = REDACTED
            return result

        headers = [name.lower() for name in self.filtered("filter_headers")]
        words = (word for name in headers for word in parsed.headers.get(name, "").split())
        secrets += [
            word for word in words if looks_generated(word) and re.fullmatch(r"[\w-]+", word)
        ]
        content.query = blanked(content.query, self.filtered("filter_query_parameters"))
        fields = self.filtered("filter_post_data_parameters")
        content.body = blanked(content.body, fields, self._is_nested)
        # A filtered header is not matched. One that holds a credential is still learnt from.
        unmatched = {name for name in headers if not is_secret_header(name)}
        sent = {name: value for name, value in parsed.headers.items() if name not in unmatched}
        digest = parsed.hash if content == parsed.content else content_hash(content)
        return structs.replace(
            parsed,
            content=content,
            hash=digest,
            credentials=tuple(secrets),
            text=canonical(content.body),
            headers=sent,
        )

    @property
    def _is_nested(self) -> bool:
        return bool(self.values.get("filter_nested_post_data_parameters"))
