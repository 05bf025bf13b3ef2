"""Run many generations at once on OpenVINO's pipeline."""

import asyncio
import itertools
import math
from collections import deque
from dataclasses import dataclass
from functools import partial
from operator import eq
from pathlib import Path
from typing import Any

import numpy as np
import openvino as ov
import openvino_genai as genai

from langgraph_reflexion.models.int8 import VOCABULARY

CONTEXT_GIGABYTES = 0.375  # Granite's keys and values for a full context
BLOCK_TOKENS = 32  # OpenVINO caches whole blocks of this size
_RECENT_PROMPTS = 256


@dataclass
class Generation:
    """`outputs` are OpenVINO's own, best first."""

    outputs: list[Any]
    cached_tokens: int


class Engine:
    def __init__(self, folder: Path, threads: int | None, slots: int) -> None:
        self.tokenizer = genai.Tokenizer(folder / VOCABULARY)
        schedule = genai.SchedulerConfig()
        schedule.cache_size = math.ceil(1 + slots * CONTEXT_GIGABYTES)
        schedule.enable_prefix_caching = True
        parts = (folder, self.tokenizer, schedule, "CPU")
        # Two sampling threads that look for stop strings can wait for the tokenizer for ever.
        counts = {"INFERENCE_NUM_THREADS": threads or 0, "sampler_num_threads": 1}
        self._load = partial(genai.ContinuousBatchingPipeline, *parts, **counts)
        self._pipeline, self._numbers = self._load(), itertools.count()
        self._recent: deque[list[int]] = deque(maxlen=_RECENT_PROMPTS)
        self._asked = asyncio.Event()
        self._step: asyncio.Future[None] = asyncio.Future()

    def tokens(self, text: str) -> list[int]:
        encoded = self.tokenizer.encode(text, add_special_tokens=False)
        return list(map(int, encoded.input_ids.data[0]))

    async def generate(self, prompt: list[int], settings: Any) -> Generation:
        cached = self._cached(prompt)
        ids = ov.Tensor(np.array([prompt], np.int64))
        handle = self._pipeline.add_request(next(self._numbers), ids, settings)
        self._asked.set()
        try:
            while handle.get_status() == genai.GenerationStatus.RUNNING:
                await asyncio.shield(self._step)
        except asyncio.CancelledError:
            handle.cancel()
            raise
        self._recent.append(prompt)
        return Generation(handle.read_all(), cached)

    async def run(self) -> None:
        """Advance all generations together, for ever."""
        while await self._asked.wait():
            try:
                self._pipeline.step()
                self._step.set_result(None)
            except RuntimeError as error:  # such as a faulty grammar, which spoils the pipeline
                self._step.set_exception(error)
                self._pipeline = self._load()
                self._recent.clear()
            self._step = asyncio.Future()
            if not self._pipeline.has_non_finished_requests():
                self._asked.clear()
            await asyncio.sleep(0.005)  # a step holds the interpreter, so requests are read here

    def _cached(self, prompt: list[int]) -> int:
        """OpenVINO does not say what it reused. This is what a recent prompt had in common."""
        alike = (sum(itertools.takewhile(bool, map(eq, prompt, x))) for x in self._recent)
        return max(alike, default=0) // BLOCK_TOKENS * BLOCK_TOKENS
