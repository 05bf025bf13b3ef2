"""A worked translation. Without one, a small model drops Markdown's marks and translates code."""

import json

LANGUAGES = ("English", "Simplified Chinese")
TERMS = ["draft = 草稿"]
TEXT = "## Saving\n\nTwo things happen:\n\n- `save()` writes 2 drafts.\n- The screen goes dark."
REPLY = json.dumps(
    {
        "literal": "## 保存\n\n两件事发生：\n\n- `save()` 写入 2 份草稿。\n- 屏幕走向黑暗。",
        "problems": [{"where": "走向黑暗", "kind": "unidiomatic", "problem": "应说“变暗”"}],
        "free": "## 保存\n\n会发生两件事：\n\n- `save()` 写入 2 份草稿。\n- 屏幕变暗。",
    },
    ensure_ascii=False,
)
