"""Ids and times, as they are stored."""

import hashlib
import json
from datetime import UTC, datetime


def digest(*parts: object) -> str:
    """A stable id. Stored rows are found by it, so it is part of the format."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")
