"""How fast each embedded engine reads and writes, in tokens a second. Run it on an idle machine."""

import os
import time
from pathlib import Path

from langgraph_reflexion.models import load_model

AT_ONCE = 16
TEXT = (Path(__file__).parents[1] / "LICENSE").read_text(encoding="utf-8")
STORIES = [f"Write a long story about the number {number}." for number in range(AT_ONCE)]


def rate(model, prompts, longest, counted):
    began = time.perf_counter()
    replies = model.batch(prompts, {"max_concurrency": AT_ONCE}, max_tokens=longest)
    return sum(reply.usage_metadata[counted] for reply in replies) / (time.perf_counter() - began)


os.environ["REFLEXION_PARALLEL"] = str(AT_ONCE)
print(f"| Model | Reads | Writes one reply | Writes {AT_ONCE} at once |")
rates = []
for name in ("local", "local:granite-int8"):
    model = load_model(name)
    model.invoke("Hello", max_tokens=1)
    reads = rate(model, [TEXT * 2], 1, "input_tokens")
    rates.append([reads, *(rate(model, x, 32, "output_tokens") for x in (STORIES[:1], STORIES))])
    print(f"| {name} |", *(f"{x:.1f} |" for x in rates[-1]), flush=True)
print("| Ratio |", *(f"{new / old:.1f}× |" for old, new in zip(*rates, strict=True)))
