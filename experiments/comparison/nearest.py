"""The baseline for memory: the three most similar solved tasks, as earlier turns."""

import threading
from dataclasses import replace
from functools import cache

import numpy as np
from langchain_core.embeddings import Embeddings

from langgraph_reflexion.core.result import Result
from langgraph_reflexion.core.trace import right_answer, trace_of_result
from langgraph_reflexion.experiments.batch.task import Task
from langgraph_reflexion.memory.storage.similarity import Vector

SHOWN = 3


class Nearest:
    """The solved tasks of the arm `nearest`. It has no similarity floor, rules or budget."""

    def __init__(self, embeddings: Embeddings, *, reveal: bool) -> None:
        self._embeddings, self._reveal = embeddings, reveal
        self._solved: dict[str, tuple[Vector, str]] = {}
        self._vector = cache(self._embed)  # a task is looked up, and then kept
        self._lock = threading.Lock()

    def prepared(self, task: Task) -> Task:
        """The task with its examples before it, the most similar last."""
        vector = self._vector(task.text)
        with self._lock:
            solved = dict(self._solved)
        nearest = sorted(solved, key=lambda text: float(solved[text][0] @ vector))[-SHOWN:]
        turns = [
            {"role": role, "content": content}
            for text in nearest
            for role, content in (("user", text), ("assistant", solved[text][1]))
        ]
        chat = task.chat or [{"role": "user", "content": task.text}]
        start = next(place for place, turn in enumerate(chat) if turn["role"] != "system")
        return replace(task, chat=[*chat[:start], *turns, *chat[start:]])

    def learn(self, task: Task, result: Result) -> None:
        """Keep the task's right answer, if the run gave it or it is revealed."""
        right = task.correction(result) if self._reveal else None
        if right := right or right_answer(trace_of_result(result)):
            vector = self._vector(task.text)
            with self._lock:
                self._solved[task.text] = vector, right

    def _embed(self, text: str) -> Vector:
        vector = np.asarray(self._embeddings.embed_query(text), dtype=np.float32)
        return vector / (np.linalg.norm(vector) or np.float32(1))
