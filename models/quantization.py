"""Round a weight matrix to one of llama.cpp's block formats."""

from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

ROWS_AT_ONCE = 32  # keeps the work in the processor's cache, and the memory small

Floats = NDArray[np.float32]


def quantize(matrix: NDArray[Any], kind: gguf.GGMLQuantizationType) -> NDArray[np.uint8]:
    parts = np.split(matrix, range(ROWS_AT_ONCE, len(matrix), ROWS_AT_ONCE))
    floats = (rows.astype(np.float32) for rows in parts)
    if kind == gguf.GGMLQuantizationType.Q4_K:  # which the gguf package can only read
        return np.concatenate([_q4_k(rows) for rows in floats])
    return np.concatenate([gguf.quants.quantize(rows, kind) for rows in floats])


def _q4_k(rows: Floats) -> NDArray[np.uint8]:
    """A weight is `step * code - offset`, with a 4-bit code.

    A group of 32 weights shares a step and an offset. A block of 8 groups stores those as 6-bit
    multiples of two 16-bit units.
    """
    weights = np.ascontiguousarray(rows.reshape(-1, 32).T)  # a column for each group
    step, offset = _fit(weights)
    (step_unit, steps), (offset_unit, offsets) = _six_bits(step), _six_bits(offset)
    step = (step_unit.astype(np.float32) * steps).ravel()
    offset = (offset_unit.astype(np.float32) * offsets).ravel()
    codes = _codes(weights, step, offset).astype(np.uint8).T.reshape(-1, 4, 2, 32)
    fields = [
        step_unit.view(np.uint8),
        offset_unit.view(np.uint8),
        steps[:, :4] | steps[:, 4:] >> 4 << 6,
        offsets[:, :4] | offsets[:, 4:] >> 4 << 6,
        steps[:, 4:] & 15 | offsets[:, 4:] << 4,
        (codes[:, :, 0] | codes[:, :, 1] << 4).reshape(-1, 128),
    ]
    return np.concatenate(fields, axis=1, dtype=np.uint8).reshape(len(rows), -1)


def _fit(weights: Floats) -> tuple[Floats, Floats]:
    """Each group's step and offset: first from its range, then twice by least squares."""
    mean, offset = weights.mean(axis=0), np.maximum(-weights.min(axis=0), 0)
    step = (weights.max(axis=0) + offset) / 15
    for _ in range(2):
        codes = _codes(weights, step, offset)
        codes -= (middle := codes.mean(axis=0))
        slope = _ratio(np.einsum("ij,ij->j", codes, weights), np.einsum("ij,ij->j", codes, codes))
        usable = (slope > 0) & (slope * middle >= mean)  # the format has no negative offset
        step = np.where(usable, slope, step)
        offset = np.where(usable, slope * middle - mean, offset)
    return step, offset


def _codes(weights: Floats, step: Floats, offset: Floats) -> Floats:
    codes: Floats = np.rint(_ratio(weights + offset, step)).clip(0, 15)
    return codes


def _six_bits(values: Floats) -> tuple[NDArray[np.float16], NDArray[np.uint8]]:
    blocks = values.reshape(-1, 8)
    unit = (blocks.max(axis=1, keepdims=True) / 63).astype(np.float16)
    return unit, np.rint(_ratio(blocks, unit)).clip(0, 63).astype(np.uint8)


def _ratio(above: Floats, below: NDArray[Any]) -> Floats:
    return (above / np.where(below == 0, 1, below)).astype(np.float32, copy=False)
