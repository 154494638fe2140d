"""A file as plain data, whatever its serializer and however it was saved."""

from __future__ import annotations

import codecs
import gzip
import json
import re
import sys
import zlib
from pathlib import Path
from typing import IO, Any

from .._support.errors import LimitError
from .._support.limits import MAX_BODY, MAX_NESTING
from . import safe_yaml

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

GZIP_MAGIC = b"\x1f\x8b"

_CONFLICT = re.compile(r"^(?:<{7}|>{7})(?: |$)", re.MULTILINE)
# The TOML parser's time and memory grow with the square of the number of parts in a key.
_DEEP_TOML_KEY = re.compile(
    rf"""(?:\.[ \t]*(?:[\w-]+|"(?:[^"\\\n]|\\.)*"|'[^'\n]*')[ \t]*){{{MAX_NESTING}}}"""
)


def load(path: Path) -> Any:
    """Raises `ValueError` or `LimitError` with the cause, for the caller to add the file."""
    text = _decode(_content(path)).replace("\r\n", "\n")
    if not text.strip():
        raise ValueError("it is empty")
    if text.startswith("version https://git-lfs."):
        raise ValueError("it is a Git LFS pointer. Fetch the file with `git lfs pull`")
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    try:
        if suffix == ".toml":
            return _toml(text)
        _refuse_conflict(text)
        # vcrpy's serializer is a setting of its own, so JSON is found under any name.
        if suffix == ".json" or re.match(r'\s*(?:\[\s*)?\{\s*"', text):
            return _json(text)
        return safe_yaml.load(text)
    except RecursionError:
        raise safe_yaml.too_deep() from None


def _content(path: Path) -> bytes:
    with path.open("rb") as file:
        if not file.peek(2).startswith(GZIP_MAGIC):
            return file.read()
        try:
            _refuse_gzip_bomb(file)
            file.seek(0)
            return gzip.GzipFile(fileobj=file).read()
        except (EOFError, gzip.BadGzipFile, zlib.error):
            raise ValueError("its gzip data is damaged or cut short") from None


def _refuse_gzip_bomb(file: IO[bytes]) -> None:
    """Measures without keeping, so that a refusal takes no memory."""
    unpacked = gzip.GzipFile(fileobj=file)
    while unpacked.read(2**20):
        if unpacked.tell() > MAX_BODY:
            raise LimitError(f"it decompresses to more than {MAX_BODY:,} bytes")


def _decode(content: bytes) -> str:
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif content[:2].count(0) == 1:
        encoding = "utf-16-le" if content[0] else "utf-16-be"
    else:
        encoding = "utf-8"
    try:
        return content.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        raise ValueError(f"byte {error.start} is not {encoding.upper()} text") from None


def _refuse_conflict(text: str) -> None:
    if marker := _CONFLICT.search(text):
        line = text.count("\n", 0, marker.start()) + 1
        raise ValueError(f"line {line} is a merge conflict marker. Resolve the conflict")


def _json(text: str) -> Any:
    try:
        return _shallow(json.loads(text))
    except json.JSONDecodeError as error:
        raise ValueError(f"line {error.lineno} is not valid JSON: {error.msg}") from None


def _toml(text: str) -> Any:
    if _DEEP_TOML_KEY.search(text):
        raise safe_yaml.too_deep()
    try:
        return _shallow(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        # Not sooner: in TOML a recorded text may itself have such a line.
        _refuse_conflict(text)
        raise ValueError(f"it is not valid TOML: {error}") from None


def _shallow(document: Any) -> Any:
    level = [document]
    for _ in range(MAX_NESTING + 1):
        parents = [value for value in level if isinstance(value, list | dict)]
        if not parents:
            return document
        level = [v for p in parents for v in (p.values() if isinstance(p, dict) else p)]
    raise safe_yaml.too_deep()
