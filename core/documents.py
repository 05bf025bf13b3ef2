"""Read text, JSON and YAML files, within limits of size and nesting."""

import codecs
import gzip
import io
import json
import logging
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import chardet
import yaml

from langgraph_reflexion.core.errors import InputError

MAX_BYTES = 64 * 2**20
MAX_YAML_CHARACTERS = 2 * 2**20  # YAML parses about a hundred times slower than JSON
MAX_DEPTH = 32
MAX_VALUES = 5_000_000
# The next bracket or comma that is outside a string, or the end.
JSON_MARK = re.compile(r'(?:"(?:[^"\\]++|\\.)*+"?|[^"\[\]{},]++)*+(.|\Z)', re.DOTALL)
# chardet confuses the single-byte code pages on short texts, so only the commonest is offered.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252", "gb18030", "cp932")
_detect = partial(
    chardet.detect, max_bytes=MAX_BYTES, include_encodings=_ENCODINGS, compat_names=False
)


def read_text(path: Path, encoding: str | None = None) -> str:
    """The file's text with plain newlines, unzipped if it is gzipped."""
    return "".join(text_blocks(path, encoding, MAX_BYTES, MAX_BYTES + 1))


def text_blocks(path: Path, encoding: str | None, limit: int, size: int) -> Iterator[str]:
    """The same text, from `size` bytes at a time. A file of more than `limit` is refused."""
    newlines, line = io.IncrementalNewlineDecoder(None, translate=True), 1
    try:
        for number, text in enumerate(_decoded(_blocks(path, limit, size), encoding, path)):
            if "\0" in text:
                line += text.count("\n", 0, text.index("\0"))
                raise _undecodable(path, line, "holds a NUL, so it is not text")
            line += text.count("\n")
            yield newlines.decode(text if number else text.lstrip("\ufeff"))
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            line += error.object.count(b"\n", 0, error.start)
        raise _undecodable(path, line, f"is not {getattr(error, 'encoding', encoding)}") from None
    yield newlines.decode("", final=True)


def too_large(where: object, limit: int) -> InputError:
    return InputError(f"{where} is larger than {limit >> 20:,} MB. Split it.")


def read_document(path: Path, encoding: str | None = None) -> Any:
    """The one value in a JSON or YAML file."""
    text = read_text(path, encoding)
    documents = [parse_json(text, path)] if ".json" in path.name.lower() else parse_yaml(text, path)
    if len(documents) != 1:
        raise InputError(f"{path} holds {len(documents)} documents. It needs one.")
    return documents[0]


def parse_json(text: str, where: object, first_line: int = 1, max_items: int = MAX_VALUES) -> Any:
    """Parse JSON. `max_items` limits the outermost list, or a list in the outermost object."""
    if len(text) > 2**20:
        _measure(text, where, max_items)
    try:
        return bounded(json.loads(text, object_pairs_hook=_unique), where)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise InputError(f"{where}, line {line}: not valid JSON ({error.msg}).") from None
    except RecursionError:
        raise _too_deep(where) from None
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{where}, from line {first_line}: {error}.") from None


def check_separators(text: str, separators: str, where: object) -> None:
    """Limit the values of a file that is parsed line by line, by counting its separators."""
    for mark in separators:
        if text.count(mark) > MAX_VALUES:
            raise InputError(f"{where} has more than {MAX_VALUES:,} of {mark!r}. Split it.")


def _measure(text: str, where: object, max_items: int) -> None:
    """Check the limits before parsing: values take up to thirty times the room of their text."""
    opened: list[int | None] = []  # the commas so far in each list; None for an object
    values = 0
    for token in JSON_MARK.finditer(text):
        mark = token[1]
        values += mark == ","
        if mark in ("[", "{"):
            opened.append(0 if mark == "[" else None)
        elif mark == "," and opened and (commas := opened[-1]) is not None:
            opened[-1] = commas + 1
            if commas + 1 == max_items and opened[:-1] in ([], [None]):
                raise InputError(f"{where} lists more than {max_items:,} items. Split it.")
        elif mark in ("]", "}"):
            del opened[-1:]
        if len(opened) > MAX_DEPTH + 1:
            raise _too_deep(where)
        if values > MAX_VALUES:
            raise _too_many(where)


def parse_yaml(text: str, where: object) -> list[Any]:
    """The file's documents, without the empty ones."""
    if len(text) > MAX_YAML_CHARACTERS:
        raise InputError(f"{where} is over 2 MB, the limit for YAML. Use JSON Lines.")
    try:
        depth = 0
        for event in yaml.parse(text, _Loader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise _too_deep(where)
        documents = [document for document in yaml.load_all(text, _Loader) if document is not None]
    except yaml.YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        line = f", line {mark.line + 1}" if mark else ""
        raise InputError(f"{where}{line}: not valid YAML ({problem}).") from None
    bounded(documents, where)
    return documents


def bounded(value: Any, where: object, depth: int = MAX_DEPTH) -> Any:
    """Return the value, unless it is nested too deeply or has too many parts, aliases included."""
    level, seen = [value], 0
    for _ in range(depth + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if (seen := seen + sum(map(len, containers))) > MAX_VALUES:
            raise _too_many(where)
        level = [x for item in containers for x in (item.values() if type(item) is dict else item)]
        if not level:
            return value
    raise _too_deep(where, depth)


class _Loader(yaml.SafeLoader):
    """Keeps `no`, `007`, `1:30` and dates as the text that was typed, and refuses repeated keys."""

    def as_typed(self, node: yaml.ScalarNode) -> Any:
        with suppress(ValueError):
            if json.dumps(value := json.loads(node.value.lower())) == node.value.lower():
                return value
        return node.value

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        if not hasattr(node, "flat"):
            try:
                _unique((key.value, None) for key, _ in node.value if type(key.value) is str)
            except ValueError as error:
                raise yaml.MarkedYAMLError(
                    problem=str(error), problem_mark=node.start_mark
                ) from None
            super().flatten_mapping(node)
            # Merges of merges would otherwise double the list at each level.
            node.value = list({id(key): (key, value) for key, value in node.value}.values())
            vars(node)["flat"] = True


for _tag in ("bool", "int", "float", "timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.as_typed)


def _unique(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"the key {key!r} appears twice")
        mapping[key] = value
    return mapping


def _blocks(path: Path, limit: int, size: int) -> Iterator[bytes]:
    try:
        with path.open("rb") as file:
            if path.stat().st_size > limit:
                raise too_large(path, limit)
            source = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
            total = 0
            while raw := source.read(size):
                if not total and raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
                    raise InputError(f"{path} is a workbook or an archive. Save it as CSV.")
                if (total := total + len(raw)) > limit:
                    raise too_large(path, limit)
                yield raw
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(
            f"Cannot read {path}: {getattr(error, 'strerror', 0) or error}."
        ) from error


def _decoded(blocks: Iterator[bytes], encoding: str | None, path: Path) -> Iterator[str]:
    """Decode with the named encoding, or else with the one that chardet finds after the ASCII."""
    raw = next(blocks, b"")
    while not encoding and raw and raw.isascii() and b"\0" not in raw:
        yield raw.decode()
        raw = next(blocks, b"")
    raw += next(blocks, b"")  # the first block may end within its only telling character
    name = encoding or (raw and _detect(raw)["encoding"]) or "utf-8"
    try:
        "a".encode(name)  # unlike a lookup, this refuses codecs that are not for text
    except (LookupError, UnicodeError):
        raise InputError(f"Unknown encoding {encoding!r}. Try utf-8, cp1252 or gb18030.") from None
    texts = codecs.iterdecode(chain([raw], blocks), name)
    yield next(texts, "")
    if not encoding and not name.startswith("utf") and not raw.isascii():
        logging.getLogger(__name__).warning(
            "Reading %r as %s. If that is wrong, name its encoding with --encoding.",
            path.name,
            name,
        )
    yield from texts


def _undecodable(path: Path, line: int, problem: str) -> InputError:
    return InputError(
        f"{path}, line {line} {problem}. Save it as UTF-8, or name its encoding with --encoding "
        "(such as cp1252, gb18030 or utf-16-le)."
    )


def _too_many(where: object) -> InputError:
    return InputError(f"{where} holds more than {MAX_VALUES:,} values. Split it.")


def _too_deep(where: object, depth: int = MAX_DEPTH) -> InputError:
    return InputError(f"{where} is nested more than {depth} levels deep.")
