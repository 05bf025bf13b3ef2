"""Embed any number of texts with a server that takes only so many in a request."""

import sys

from langchain_core.embeddings import Embeddings

from langgraph_reflexion.core.errors import ModelError, status_of

_NOT_ABOUT_SIZE = (401, 403, 404, 408, 429, 502, 503, 504)


class FittedBatches:
    """Sends texts in batches, and halves a batch that the server refuses.

    Servers do not publish their limit, and each words its error differently.
    """

    def __init__(self, embeddings: Embeddings) -> None:
        self._embeddings = embeddings
        self._size = sys.maxsize
        self._largest_taken = 0

    def embed(self, texts: list[str]) -> list[list[float]]:
        vectors: list[list[float]] = []
        size = self._size
        while batch := texts[len(vectors) : len(vectors) + size]:
            try:
                vectors += self._request(batch)
            except Exception as error:
                if len(batch) == 1 or _not_about_size(error):
                    raise
                if not vectors:  # if one text fails too, halving is futile
                    vectors += self._request(batch[:1])
                size = (len(batch) + 1) // 2
                # A transient error, or one batch of long texts, must not slow every later call.
                self._size = max(size, self._largest_taken)
        return vectors

    def _request(self, batch: list[str]) -> list[list[float]]:
        vectors = self._embeddings.embed_documents(batch)
        if len(vectors) != len(batch):
            raise ModelError(f"The embedding model gave {len(vectors)} vectors for {len(batch)}.")
        self._largest_taken = max(self._largest_taken, len(batch))
        return vectors


def _not_about_size(error: BaseException) -> bool:
    # By name, since each HTTP library has its own classes.
    unreached = any(word in type(error).__name__ for word in ("Timeout", "Connect"))
    return unreached or status_of(error) in _NOT_ABOUT_SIZE
