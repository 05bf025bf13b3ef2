"""Embedding requests fit whatever limit a server has."""

import pytest
from langchain_core.embeddings import Embeddings

from langgraph_reflexion.models.embeddings import FittedBatches

TEXTS = [str(number) for number in range(128)]
VECTORS = [[float(text)] for text in TEXTS]


class Limited(Embeddings):
    def __init__(self, limit, error=None):
        self.limit, self.error, self.sizes = limit, error, []

    def embed_documents(self, texts):
        self.sizes.append(len(texts))
        if len(texts) > self.limit and self.error:
            raise self.error
        return [[float(text)] for text in texts[: self.limit]]

    def embed_query(self, text):
        return self.embed_documents([text])[0]


@pytest.mark.parametrize("error", [RuntimeError("Too many."), None], ids=["refuses", "drops"])
@pytest.mark.parametrize("limit", [1, 2, 3, 10, 25, 96, 127])
def test_any_limit_is_found_once(limit, error):
    batches = FittedBatches(server := Limited(limit, error))
    assert batches.embed(TEXTS) == VECTORS
    server.sizes.clear()
    assert batches.embed(TEXTS) == VECTORS
    assert limit / 2 <= max(server.sizes) <= limit


def test_a_transient_error_does_not_shrink_later_requests():
    batches = FittedBatches(server := Limited(128, RuntimeError("Busy.")))
    batches.embed(TEXTS)
    server.limit = 4
    batches.embed(TEXTS)
    server.limit, server.sizes = 128, []
    batches.embed(TEXTS)
    assert server.sizes == [128]


@pytest.mark.parametrize(
    ("error", "sizes"), [(ValueError("No such model."), [128, 1]), (TimeoutError("Slow."), [128])]
)
def test_an_error_that_is_not_about_size_is_raised_promptly(error, sizes):
    with pytest.raises(type(error), match=str(error)):
        FittedBatches(server := Limited(0, error)).embed(TEXTS)
    assert server.sizes == sizes
