"""The Python objects that vcrpy has pickled into YAML, as the plain data that they held.

A name is only ever a key of the table below: nothing is imported or called by name.
"""

from __future__ import annotations

from collections.abc import Callable
from http import HTTPStatus
from typing import Any
from urllib.parse import urlunsplit

Pickled = dict[str, Any]
"""PyYAML's long form: `args`, `state` and `dictitems`, each where there is one."""
STATUS_CLASS = "python/name:http.HTTPStatus"


def _argument(pickled: Pickled) -> Any:
    return pickled["args"][0]


def _mapping(pickled: Pickled) -> Any:
    return pickled.get("dictitems") or dict(*pickled.get("args", ()))


def _bytearray(pickled: Pickled) -> Any:
    content = (pickled.get("args") or [b""])[0]
    return content.encode("latin-1") if isinstance(content, str) else content


def _case_insensitive_dict(pickled: Pickled) -> Any:
    return dict(pickled.get("state", pickled)["_store"].values())


def _status_by_name(pickled: Pickled) -> Any:
    """The first releases of Python 3.11 pickle a member of an enum as an attribute of its class."""
    owner, name = pickled["args"]
    if owner != STATUS_CLASS:
        raise ValueError
    return HTTPStatus[name].value


_PLAIN: dict[str, Callable[[Pickled], Any]] = {
    "_io.BytesIO": lambda pickled: pickled["state"][0],
    "_io.StringIO": lambda pickled: pickled["state"][0],
    "builtins.bytearray": _bytearray,
    "builtins.frozenset": _argument,
    "builtins.getattr": _status_by_name,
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
    "yarl.URL": lambda pickled: urlunsplit(pickled["state"][0]),
    "yarl._url.URL": lambda pickled: urlunsplit(pickled["state"][0]),
}


def as_plain_data(tag: str, value: list[Any] | dict[Any, Any]) -> Any:
    """What a list or a mapping with this tag, such as `python/object:NAME`, stands for."""
    if tag in ("seq", "map", "python/tuple", "python/list", "python/dict"):
        return value
    kind, _, name = tag.partition(":")
    convert = _PLAIN.get(name.replace("__builtin__.", "builtins."))
    if convert is None or kind not in ("python/object", "python/object/new", "python/object/apply"):
        raise unknown_tag(tag)
    try:
        return convert({"args": value} if isinstance(value, list) else value)
    except (AttributeError, LookupError, TypeError, ValueError):
        raise ValueError(f"the tag {'!!' + tag!r} does not hold what it usually does") from None


def unknown_tag(tag: str) -> ValueError:
    return ValueError(f"the tag {'!!' + tag!r} is not one that is known to hold plain data")
