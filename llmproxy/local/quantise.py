"""Writes a published SmolLM model as one GGUF file. The engine's own converter would need PyTorch."""

from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  # teaches NumPy the bfloat16 that the weights are in
import msgspec
import numpy as np
from safetensors import safe_open

# Q4_0 is the layout that the engine multiplies fastest on a CPU. These weights suffer most from it, and are few.
_FINER = ("embed_tokens", "k_proj", "v_proj")
_ROWS_AT_ONCE = 4_096
# The engine's architecture, and its name for the way that the tokenizer splits text.
_FAMILIES = {"smollm3": (gguf.MODEL_ARCH.SMOLLM3, "smaug-bpe"), "llama": (gguf.MODEL_ARCH.LLAMA, "smollm")}


def write(source: Path, target: Path) -> None:
    config = msgspec.json.decode((source / "config.json").read_bytes())
    architecture, splitting = _FAMILIES[config["model_type"]]
    writer = gguf.GGUFWriter(target, gguf.MODEL_ARCH_NAMES[architecture])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_tokenizer_pre(splitting)
    _add_vocabulary(writer, msgspec.json.decode((source / "tokenizer.json").read_bytes()))
    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    for shard in sorted(source.glob("*.safetensors")):
        with safe_open(shard, "np") as weights:
            for name in weights.keys():  # noqa: SIM118
                tensor, kind = _packed(
                    name, weights.get_tensor(name), config["hidden_size"] // config["num_attention_heads"]
                )
                writer.add_tensor(str(names.get_name(name, try_suffixes=[".weight"])), tensor, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_vocabulary(writer: gguf.GGUFWriter, tokenizer: Any) -> None:
    tokens = {number: (text, gguf.TokenType.NORMAL) for text, number in tokenizer["model"]["vocab"].items()}
    for added in tokenizer["added_tokens"]:
        tokens[added["id"]] = (
            added["content"],
            gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED,
        )
    texts, kinds = zip(*(tokens[number] for number in range(len(tokens))), strict=True)
    writer.add_tokenizer_model("gpt2")
    writer.add_token_list(texts)
    writer.add_token_types(kinds)
    writer.add_token_merges([one if isinstance(one, str) else " ".join(one) for one in tokenizer["model"]["merges"]])
    writer.add_add_bos_token(False)


def _packed(name: str, tensor: Any, head_size: int) -> tuple[Any, gguf.GGMLQuantizationType]:
    if tensor.ndim == 1:
        return tensor.astype(np.float32), gguf.GGMLQuantizationType.F32
    if "q_proj" in name or "k_proj" in name:  # the engine rotates neighbouring pairs, and not a head's two halves
        tensor = tensor.reshape(-1, 2, head_size // 2, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
    kind = gguf.GGMLQuantizationType.Q8_0 if any(part in name for part in _FINER) else gguf.GGMLQuantizationType.Q4_0
    slices = (tensor[at : at + _ROWS_AT_ONCE].astype(np.float32) for at in range(0, len(tensor), _ROWS_AT_ONCE))
    return np.concatenate([gguf.quants.quantize(rows, kind) for rows in slices]), kind
