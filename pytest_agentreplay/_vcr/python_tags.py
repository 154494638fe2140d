"""The Python objects that vcrpy has pickled into YAML, as the plain data that they held.

A name is only ever a key of the table below: nothing is imported or called by name.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any
from urllib.parse import urlunsplit

Pickled = dict[str, Any]
"""PyYAML's long form: `args`, `state` and `dictitems`, each where there is one."""


def _argument(pickled: Pickled) -> Any:
    return pickled["args"][0]


def _mapping(pickled: Pickled) -> Any:
    return pickled.get("dictitems") or dict(*pickled.get("args", ()))


def _bytearray(pickled: Pickled) -> Any:
    content = (pickled.get("args") or [b""])[0]
    return content.encode("latin-1") if isinstance(content, str) else content


def _case_insensitive_dict(pickled: Pickled) -> Any:
    return dict(pickled.get("state", pickled)["_store"].values())


def _url(pickled: Pickled) -> Any:
    return urlunsplit(pickled["state"][0])


_PLAIN: dict[str, Callable[[Pickled], Any]] = {
    "_io.BytesIO": lambda pickled: pickled["state"][0],
    "_io.StringIO": lambda pickled: pickled["state"][0],
    "builtins.bytearray": _bytearray,
    "builtins.frozenset": _argument,
    "builtins.iter": _argument,
    "collections.OrderedDict": _mapping,
    "http.HTTPStatus": _argument,
    "multidict._multidict.CIMultiDict": _argument,
    "multidict._multidict.istr": _argument,
    "multidict._multidict_py.istr": _argument,
    "multidict._istr.istr": _argument,
    "requests.structures.CaseInsensitiveDict": _case_insensitive_dict,
    "urllib.parse.SplitResult": lambda pickled: pickled["args"],
    "vcr.request.HeadersDict": _case_insensitive_dict,
    "vcr.request.Request": lambda attributes: attributes,
    "yarl.URL": _url,
    "yarl._url.URL": _url,
}


def as_plain_data(tag: str, value: list[Any] | dict[str, Any]) -> Any:
    """What a collection tagged `!!python/object...:NAME` stands for."""
    kind, _, name = tag.partition(":")
    convert = _PLAIN.get(name.replace("__builtin__.", "builtins."))
    if convert is None or kind not in ("python/object", "python/object/new", "python/object/apply"):
        raise ValueError(f"the tag {'!!' + tag!r} is not one that is known to hold plain data")
    try:
        return convert({"args": value} if isinstance(value, list) else value)
    except (AttributeError, LookupError, TypeError, ValueError):
        raise ValueError(f"the tag {'!!' + tag!r} does not hold what it usually does") from None
