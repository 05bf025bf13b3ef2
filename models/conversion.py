"""Write a SmolLM2 checkpoint from Hugging Face as a quantized GGUF file, without torch."""

import json
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16, which the checkpoint uses)
import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from tqdm import tqdm

FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")


def convert(checkpoint: Path, target: Path) -> None:
    """Convert the folder that holds `FILES` into the GGUF file `target`."""
    config = _read(checkpoint / "config.json")
    writer = gguf.GGUFWriter(target, "llama")
    try:
        _add_shape(writer, config)
        _add_tokenizer(writer, checkpoint, config)
        _add_weights(writer, checkpoint, config)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
    finally:
        writer.close()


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


def _add_tokenizer(writer: gguf.GGUFWriter, checkpoint: Path, config: dict[str, Any]) -> None:
    tokenizer = _read(checkpoint / "tokenizer.json")
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(_read(checkpoint / "tokenizer_config.json")["chat_template"])


def _add_weights(writer: gguf.GGUFWriter, checkpoint: Path, config: dict[str, Any]) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    with safe_open(checkpoint / "model.safetensors", framework="numpy") as weights:
        for source in tqdm(weights.keys(), desc="Converting", unit="tensor", mininterval=2):
            tensor = weights.get_tensor(source).astype(np.float32)
            if "q_proj" in source:
                tensor = _interleave(tensor, config["num_attention_heads"])
            elif "k_proj" in source:
                tensor = _interleave(tensor, config["num_key_value_heads"])
            name = names.get_name(source, try_suffixes=(".weight",))
            if name is None:
                raise ValueError(f"The checkpoint has an unknown tensor: {source}")
            if tensor.ndim == 1:
                writer.add_tensor(name, tensor)
                continue
            # The embedding table is also the output layer, where four bits cost the most quality.
            kind = gguf.GGMLQuantizationType["Q8_0" if "embed_tokens" in source else "Q4_0"]
            writer.add_tensor(name, gguf.quants.quantize(tensor, kind), raw_dtype=kind)


def _interleave(rows: NDArray[np.float32], heads: int) -> NDArray[np.float32]:
    """The hub keeps each head's rotary pairs in two halves; llama.cpp wants them side by side."""
    return rows.reshape(heads, 2, -1, rows.shape[1]).swapaxes(1, 2).reshape(rows.shape)
