"""Put many lessons into a store at once, as an export that every release can load."""

import json
import tempfile
from pathlib import Path

from langgraph_reflexion.core.ids import digest, now


def load_lessons(store, lessons):
    """Each lesson is a dict with its `text`, `task` and `status`."""
    lines = [{"format": 3}]
    for lesson in lessons:
        id = digest(lesson["text"])
        own = {"id": id, "kind": "reflection", "created_at": now(), "run_id": "run", **lesson}
        lines.append({"row": f"lesson/{id}", **own})
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "lessons.jsonl")
        file.write_text("\n".join(map(json.dumps, [*lines, {"end": True}])), encoding="utf-8")
        store.load(file)
