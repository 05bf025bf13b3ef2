"""BERT's layers in 8-bit integers on onnxruntime, which take well under half of NumPy's time.

The graph is built from the model's own weights, so there is nothing more to download. Each token is
scaled by itself, which keeps the cosine with the full-precision vector at about 0.999.
"""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # onnxruntime reads it on import

import onnxruntime
from onnx import NodeProto, TensorProto, helper, numpy_helper

from langgraph_reflexion.models.embeddings.bert import Encoder, Matrix

LARGEST_WEIGHT = 63  # with more, a sum of two products overflows on a CPU that has only AVX2
_FUSED = "com.microsoft"


class Int8Layers:
    """The quick `Layers`. An attention mask keeps the concatenated texts apart."""

    def __init__(self, encoder: Encoder) -> None:
        graph = _Graph(encoder.weight)
        x = graph.norm("tokens", "embeddings")
        for layer in range(encoder.layers):
            x = graph.layer(x, f"encoder.layer.{layer}", encoder.heads)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # a pool of threads would not survive a fork
        options.enable_cpu_mem_arena = False
        self._session = onnxruntime.InferenceSession(
            graph.serialized(x), options, providers=["CPUExecutionProvider"]
        )

    def __call__(self, x: Matrix, lengths: list[int]) -> Matrix:
        text = np.repeat(np.arange(len(lengths)), lengths)
        mask = np.where(text[:, None] == text, np.float32(0), np.float32(-10_000))
        inputs = {"tokens": x[None], "mask": mask[None, None]}
        output: Matrix = self._session.run(None, inputs)[0][0]
        return output


class _Graph:
    """Builds the ONNX graph. Each method adds nodes, and returns the name of their output."""

    def __init__(self, weight: Callable[[str], Matrix]) -> None:
        self._weight = weight
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def layer(self, x: str, name: str, heads: int) -> str:
        parts = (f"{name}.attention.self.{part}" for part in ("query", "key", "value"))
        query, key, value = self.dense(x, *parts)
        mixed = self.node(
            "MultiHeadAttention", query, key, value, "", "", "mask", domain=_FUSED, num_heads=heads
        )
        added = self.node("Add", x, *self.dense(mixed, f"{name}.attention.output.dense"))
        x = self.norm(added, f"{name}.attention.output")
        wide = self.node("FastGelu", *self.dense(x, f"{name}.intermediate.dense"), domain=_FUSED)
        added = self.node("Add", x, *self.dense(wide, f"{name}.output.dense"))
        return self.norm(added, f"{name}.output")

    def dense(self, x: str, *names: str) -> list[str]:
        one, zero = self.constant(np.float32(1)), self.constant(np.uint8(128))
        largest = self.node("ReduceMax", self.node("Abs", x), axes=[-1])
        step = self.node("Div", largest, self.constant(np.float32(127)))
        integers = self.node("QuantizeLinear", self.node("Div", x, step), one, zero)
        outputs = []
        for name in names:
            matrix, bias = (self._weight(f"{name}.{part}") for part in ("weight", "bias"))
            steps = np.abs(matrix).max(axis=1) / LARGEST_WEIGHT
            rounded = self.constant(np.round(matrix.T / steps).astype(np.int8))
            factors = integers, rounded, one, self.constant(steps), zero
            product = self.node("MatMulIntegerToFloat", *factors, domain=_FUSED)
            outputs.append(self.node("Add", self.node("Mul", product, step), self.constant(bias)))
        return outputs

    def norm(self, x: str, name: str) -> str:
        own = (self._weight(f"{name}.LayerNorm.{part}") for part in ("weight", "bias"))
        return self.node("LayerNormalization", x, *map(self.constant, own), epsilon=1e-12)

    def node(self, kind: str, *inputs: str, **attributes: Any) -> str:
        output = f"node {len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, inputs, [output], **attributes))
        return output

    def constant(self, value: ArrayLike) -> str:
        name = f"constant {len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def serialized(self, output: str) -> bytes:
        *inputs, last = (
            helper.make_tensor_value_info(name, TensorProto.FLOAT, None)
            for name in ("tokens", "mask", output)
        )
        graph = helper.make_graph(self._nodes, "bert", inputs, [last], self._constants)
        versions = [helper.make_opsetid("", 17), helper.make_opsetid(_FUSED, 1)]
        model: bytes = helper.make_model(
            graph, ir_version=8, opset_imports=versions
        ).SerializeToString()
        return model
