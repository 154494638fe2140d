"""An exception as JSON. It comes back as a class that is loaded already, and no `__init__` runs."""

from __future__ import annotations

import builtins
import contextlib
import functools
import json
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from .classes import Classes
from .names import class_name
from .values import Encoder, Unstorable, decode, dumps

_Refusing = Callable[[str], BaseException]


class _Lost:
    """An attribute that could not be stored. If it were absent, code might take another way."""

    def __init__(self, refusal: Callable[[], BaseException]) -> None:
        self._refusal = refusal

    def _refuse(self, *args: object, **keywords: object) -> NoReturn:
        raise self._refusal()

    __bool__ = __call__ = __getitem__ = __iter__ = __len__ = __str__ = _refuse

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):  # Debuggers and loggers look for such.
            raise AttributeError(name)
        self._refuse()

    def __repr__(self) -> str:
        return "<not recorded>"

    def __reduce__(self) -> tuple[Any, ...]:
        return object, ()  # An exception from a pool is pickled, and a session cannot be.


def encode_error(error: Exception, encoder: Encoder) -> tuple[dict[str, Any], list[str]]:
    """The document, and the attributes that had to be left out of it."""
    kinds = [kind for kind in type(error).__mro__ if issubclass(kind, Exception)]
    document: dict[str, Any] = {"class": class_name(kinds[0]), "message": message_of(error)}
    if not _is_built_in(kinds[0]):
        document["bases"] = [class_name(kind) for kind in kinds[1:-1]]
    if _is_validation_error(kinds[0]):
        problems = json.loads(error.json(include_url=False))  # type: ignore[attr-defined]
        return document | {"title": error.title, "errors": problems}, []  # type: ignore[attr-defined]
    if members := _members(error):
        encoded = [encode_error(member, encoder) for member in members]
        document |= {"title": error.args[0], "members": [member for member, _ in encoded]}
        return document, [name for _, lost in encoded for name in lost]

    def stored(value: Any) -> Any:
        result = encoder.encode(value, "")
        dumps(result)
        return result

    # An OSError keeps its file names apart from its arguments.
    arguments = OSError.__reduce__(error)[1] if isinstance(error, OSError) else error.args
    try:
        document["args"] = stored(list(arguments))
    except Unstorable:
        document["args"] = [document["message"]]
    lost = []
    for name, value in vars(error).items():
        try:
            document["attributes"] = {**document.get("attributes", {}), name: stored(value)}
        except Unstorable:
            lost.append(name)
    if lost:
        document["lost"] = lost
    return document, [name.lstrip("_") for name in lost]


def decode_error(document: dict[str, Any], classes: Classes, refusal: _Refusing) -> Exception:
    """`refusal` gives what to raise if an attribute is used that could not be stored."""
    error = _decoded(document, classes, refusal)
    # A class that hands its look-ups on to one would be refused for any traceback.
    if "lost" in document and not hasattr(_loaded([document["class"]])[0], "__getattr__"):
        for name in document["lost"]:
            vars(error)[name] = _Lost(functools.partial(refusal, name.lstrip("_")))
    return error


def _decoded(document: dict[str, Any], classes: Classes, refusal: _Refusing) -> Exception:
    loaded = _loaded([document["class"], *document.get("bases", ())])
    kind = next(filter(None, loaded), Exception)
    if _is_validation_error(kind):
        return _validation_error(kind, document)
    if "members" in document:
        inner = [decode_error(member, classes, refusal) for member in document["members"]]
        arguments = [document["title"], inner]
    else:
        arguments = decode(document["args"], classes)
    attributes = {name: decode(v, classes) for name, v in document.get("attributes", {}).items()}
    if loaded[0]:
        with contextlib.suppress(Exception):
            error = _built(kind, arguments, attributes)
            hasattr(error, "_absent")  # A `__getattr__` may need what was not stored, and raise.
            if message_of(error) == document["message"]:  # It may go into the next prompt.
                return error
    # Its module is not loaded, or its text needs what was not stored.
    module, _, name = document["class"].rpartition(".")
    members = {"__module__": module or "builtins", "__str__": lambda _: document["message"]}
    for base in *filter(None, loaded), Exception:
        with contextlib.suppress(TypeError):
            stand_in = type(name, (base,), {**members, "__getattr__": _guarded_getattr(base)})
            return _built(stand_in, arguments, attributes)
    raise ValueError(f"{name} cannot be built")


def message_of(error: BaseException) -> str:
    try:
        return str(error).encode(errors="backslashreplace").decode()
    except Exception:
        return ""


def _guarded_getattr(base: Any) -> Callable[[Exception, str], Any]:
    """Whoever prints a traceback asks for attributes, and expects no error but this one."""

    def look_up(error: Exception, name: str) -> Any:
        with contextlib.suppress(Exception):
            return base.__getattr__(error, name)
        raise AttributeError(f"the replayed {type(error).__name__} has no attribute {name!r}")

    return look_up


def _built(kind: type[Exception], arguments: list[Any], attributes: dict[str, Any]) -> Exception:
    base: Any = next(each for each in kind.__mro__ if _is_built_in(each))
    error: Exception = base.__new__(kind, *arguments)
    base.__init__(error, *arguments)
    vars(error).update(attributes)
    return error


def _loaded(names: list[str]) -> list[type[Exception] | None]:
    """Of two classes with one name, as from a function that ran twice, the later counts."""
    found: dict[str, type[Exception]] = {}
    short = {name.rpartition(".")[2] for name in names}
    kinds: list[type[Exception]] = [Exception]
    for kind in kinds:
        kinds += type.__subclasses__(kind)
        # A stand-in from an earlier replay is not the class itself.
        is_ours = getattr(vars(kind).get("__str__"), "__module__", "") == __name__
        if kind.__name__ in short and not is_ours:
            found[class_name(kind)] = kind
    return [found.get(name) for name in names]


def _is_built_in(kind: type) -> bool:
    return issubclass(kind, BaseException) and getattr(builtins, kind.__name__, None) is kind


def _members(error: Exception) -> tuple[Exception, ...]:
    is_group = isinstance(error, getattr(builtins, "ExceptionGroup", ()))
    return error.exceptions if is_group else ()  # type: ignore[attr-defined]


def _is_validation_error(kind: type) -> bool:
    """Frameworks catch pydantic's by its class, which is native and has no subclasses."""
    return kind is getattr(sys.modules.get("pydantic_core"), "ValidationError", None)


def _validation_error(kind: Any, document: dict[str, Any]) -> Exception:
    custom = sys.modules["pydantic_core"].PydanticCustomError
    problems = []
    for each in document["errors"]:
        problem = {**each, "loc": tuple(each["loc"])}
        try:
            kind.from_exception_data("", [problem])
        except (KeyError, TypeError):
            problem["type"] = custom(each["type"], each["msg"])
        problems.append(problem)
    error: Exception = kind.from_exception_data(document["title"], problems)
    return error
