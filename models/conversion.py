"""Write a checkpoint from Hugging Face as a quantized GGUF file, without torch."""

import json
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16, which the checkpoints use)
import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from tqdm import tqdm

from langgraph_reflexion.models.quantization import quantize

# For each architecture, llama.cpp's name for the way that its tokenizer splits text.
SPLITTERS = {"llama": "smollm", "granite": "refact", "smollm3": "smaug-bpe"}


def convert(checkpoint: Path, target: Path, quantization: str = "Q4_0") -> None:
    """Convert the folder that holds a model's config, tokenizer and weights into `target`."""
    config = _read(checkpoint / "config.json")
    with _writing(target, config["model_type"]) as writer:
        _add_shape(writer, config)
        _add_tokenizer(writer, checkpoint, config, SPLITTERS[config["model_type"]])
        _add_weights(writer, checkpoint, config, quantization)


def write_vocabulary(checkpoint: Path, target: Path) -> None:
    """Granite's tokenizer alone, for OpenVINO, which knows its way of splitting as SmolLM's."""
    with _writing(target, "llama") as writer:
        _add_tokenizer(writer, checkpoint, _read(checkpoint / "config.json"), "smollm")


@contextmanager
def _writing(target: Path, architecture: str) -> Iterator[gguf.GGUFWriter]:
    with closing(gguf.GGUFWriter(target, architecture)) as writer:
        yield writer
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()


def _read(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def _add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_vocab_size(config["vocab_size"])
    if config["model_type"] == "granite":
        writer.add_attention_scale(config["attention_multiplier"])
        writer.add_embedding_scale(config["embedding_multiplier"])
        writer.add_residual_scale(config["residual_multiplier"])
        writer.add_logit_scale(config["logits_scaling"])


def _add_tokenizer(
    writer: gguf.GGUFWriter, checkpoint: Path, config: dict[str, Any], splitter: str
) -> None:
    tokenizer = _read(checkpoint / "tokenizer.json")
    added, merges = tokenizer["added_tokens"], tokenizer["model"]["merges"]
    vocabulary = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in added}
    tokens = sorted(vocabulary, key=vocabulary.get)
    kinds = {x["content"]: "CONTROL" if x["special"] else "USER_DEFINED" for x in added}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitter)
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType[kinds.get(token, "NORMAL")] for token in tokens])
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    if template := _read(checkpoint / "tokenizer_config.json").get("chat_template"):
        writer.add_chat_template(template)


def _add_weights(
    writer: gguf.GGUFWriter, checkpoint: Path, config: dict[str, Any], quantization: str
) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    readers = weights_in(checkpoint)
    for source in tqdm(sorted(readers), desc="Converting", unit="tensor", mininterval=2):
        tensor = readers[source]()
        if "q_proj" in source:
            tensor = _interleave(tensor, config["num_attention_heads"])
        elif "k_proj" in source:
            tensor = _interleave(tensor, config["num_key_value_heads"])
        name = names.get_name(source, try_suffixes=(".weight",))
        if name is None:
            raise ValueError(f"The checkpoint has an unknown tensor: {source}")
        if tensor.ndim == 1:
            writer.add_tensor(name, tensor.astype(np.float32))
            continue
        # Four bits cost the most quality in the embedding table, which is also the output layer,
        # and in keys and values that several heads share, which are small.
        shared = ("k_proj" in source or "v_proj" in source) and len(tensor) < config["hidden_size"]
        fine = shared or "embed_tokens" in source
        kind = gguf.GGMLQuantizationType["Q8_0" if fine else quantization]
        writer.add_tensor(name, quantize(tensor, kind), raw_dtype=kind)


def weights_in(checkpoint: Path) -> dict[str, Callable[[], NDArray[Any]]]:
    """For each tensor's name, what reads it."""
    files = checkpoint.glob("*.safetensors")
    return {name: partial(_tensor, file, name) for file in files for name in _names(file)}


def _names(file: Path) -> list[str]:
    with safe_open(file, framework="numpy") as weights:
        return list(weights.keys())


def _tensor(file: Path, name: str) -> Any:
    # Opened anew each time, since all that is read from an open file stays in memory.
    with safe_open(file, framework="numpy") as weights:
        return weights.get_tensor(name)


def _interleave(rows: NDArray[Any], heads: int) -> NDArray[Any]:
    """The hub keeps each head's rotary pairs in two halves; llama.cpp wants them side by side."""
    return rows.reshape(heads, 2, -1, rows.shape[1]).swapaxes(1, 2).reshape(rows.shape)
