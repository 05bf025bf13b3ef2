"""Ids and times, as they are stored."""

import hashlib
import json
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from urllib.parse import quote


def digest(*parts: object) -> str:
    """A stable id. Stored rows are found by it, so it is part of the format."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]


def is_digest(text: str) -> bool:
    return len(text) == 16 and not text.strip("0123456789abcdef")


def now(after: str | None = None) -> str:
    """The time in UTC. Where clocks are coarse or differ, it is still later than `after`."""
    moment = datetime.now(UTC)
    if after and after >= moment.isoformat(timespec="microseconds"):
        with suppress(ValueError, OverflowError):
            moment = datetime.fromisoformat(after) + timedelta(microseconds=1)
    return moment.isoformat(timespec="microseconds")


def draw(*parts: object) -> float:
    """A random number from 0 to 1, which the same parts give again."""
    return int(digest(*parts), 16) / 16**16


def private_namespace(user: str, namespace: str) -> str:
    """The namespace within an authenticated user's own space."""
    prefix = f"user:{quote(user, safe='')}/"
    return namespace if namespace.startswith(prefix) else prefix + namespace
