"""Our Q4_K encoder, read back by the gguf package."""

import gguf
import numpy as np
import pytest

from langgraph_reflexion.models.embedded.conversion import quantize

Q4_0, Q4_K = gguf.GGMLQuantizationType.Q4_0, gguf.GGMLQuantizationType.Q4_K


def error(weights, kind):
    return np.abs(gguf.quants.dequantize(quantize(weights, kind), kind) - weights)


@pytest.mark.parametrize("seed", range(5))
def test_q4_k_reads_back_closer_than_q4_0_at_the_same_size(seed):
    weights = np.random.default_rng(seed).standard_t(8, (70, 512)).astype(np.float32) / 50
    assert quantize(weights, Q4_K).shape == quantize(weights, Q4_0).shape
    assert np.linalg.norm(error(weights, Q4_K)) < 0.9 * np.linalg.norm(error(weights, Q4_0))


@pytest.mark.parametrize("row", [[0], [0.5], [-0.5], [1, 1.5], [-1, -1.5], [0] * 255 + [1]])
def test_q4_k_takes_flat_and_one_sided_rows(row):
    assert error(np.resize(np.float32(row), (1, 256)), Q4_K).max() < 0.03
