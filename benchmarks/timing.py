"""Time rivals in turns, so that a busy moment hits them alike."""

import time
from collections.abc import Callable, Hashable, Mapping
from statistics import median


def medians(rivals: Mapping[Hashable, Callable[[], object]], rounds: int) -> dict[Hashable, float]:
    """Each rival's median time in milliseconds, after one round to warm up."""
    times: dict[Hashable, list[float]] = {name: [] for name in rivals}
    for _ in range(rounds + 1):
        for name, work in rivals.items():
            began = time.perf_counter()
            work()
            times[name].append((time.perf_counter() - began) * 1000)
    return {name: median(found[1:]) for name, found in times.items()}


def report(what: str, ours: float, base: float, target: float | None = None) -> None:
    ratio = ours / base
    outcome = (
        "" if target is None else f", target {target}x: {'met' if ratio <= target else 'MISSED'}"
    )
    print(f"{what}: {ours:.1f} ms / {base:.1f} ms = {ratio:.2f}x{outcome}", flush=True)
