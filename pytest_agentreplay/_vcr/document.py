"""Another recorder's file as plain data, whatever its serializer and however it was saved."""

from __future__ import annotations

import gzip
import io
import json
import re
import sys
import zlib
from pathlib import Path
from typing import Any

from .._support.errors import LimitError
from .._support.limits import MAX_BODY, MAX_NESTING, is_too_deep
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
        raise LimitError(safe_yaml.TOO_DEEP) from None


def _content(path: Path) -> bytes:
    content = path.read_bytes()
    if not content.startswith(GZIP_MAGIC):
        return content
    try:
        unpacked = gzip.GzipFile(fileobj=io.BytesIO(content))
        # Seeking measures without keeping, so that a refusal takes no memory.
        if unpacked.seek(MAX_BODY + 1) > MAX_BODY:
            raise LimitError(f"it decompresses to more than {MAX_BODY:,} bytes")
        unpacked.rewind()
        return unpacked.read()
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise ValueError("its gzip data is damaged or cut short") from None


def _decode(content: bytes) -> str:
    encoding = json.detect_encoding(content).removesuffix("-sig")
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
        raise LimitError(safe_yaml.TOO_DEEP)
    try:
        return _shallow(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        # Not sooner: in TOML a recorded text may itself have such a line.
        _refuse_conflict(text)
        raise ValueError(f"it is not valid TOML: {error}") from None


def _shallow(document: Any) -> Any:
    if is_too_deep(document):
        raise LimitError(safe_yaml.TOO_DEEP)
    return document
