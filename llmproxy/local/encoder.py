"""The built-in embedding model's own process: a JSON line of texts in, a line of vectors out, until its input ends."""

import fcntl
import os
import shutil
import sys
from pathlib import Path
from typing import Any

import ctranslate2
import huggingface_hub
import ml_dtypes  # noqa: F401  # teaches NumPy the bfloat16 that the weights are in
import msgspec
import numpy as np
from ctranslate2.specs import common_spec, transformer_spec
from safetensors.numpy import load_file
from tokenizers import Tokenizer, Truncation

from llmproxy.local.builds import ENCODER, ENCODER_FOLDER
from llmproxy.local.messages import Encoded

_LONGEST = 512  # tokens


def prepare() -> None:
    ENCODER_FOLDER.parent.mkdir(parents=True, exist_ok=True)
    with Path(f"{ENCODER_FOLDER}.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if ENCODER_FOLDER.exists():
            return
        files = ["config.json", "tokenizer.json", "model.safetensors"]
        source = Path(huggingface_hub.snapshot_download(ENCODER, allow_patterns=files))
        draft = Path(f"{ENCODER_FOLDER}.draft")
        draft.mkdir(exist_ok=True)
        model = _converted(source)
        model.validate()
        model.optimize(quantization="int8")
        model.save(str(draft))
        shutil.copyfile(source / "tokenizer.json", draft / "tokenizer.json")
        os.sync()
        draft.rename(ENCODER_FOLDER)


def _converted(source: Path) -> Any:
    """XLM-RoBERTa's weights under the engine's names. Its own converter would need PyTorch."""
    config = msgspec.json.decode((source / "config.json").read_bytes())
    weights = {name: tensor.astype(np.float32) for name, tensor in load_file(source / "model.safetensors").items()}

    def joined(*names: str) -> list[Any]:
        return [np.concatenate([weights[f"{name}.{kind}"] for name in names]) for kind in ("weight", "bias")]

    size = config["num_hidden_layers"], config["num_attention_heads"]
    encoder = transformer_spec.TransformerEncoderSpec(
        *size, pre_norm=False, activation=common_spec.Activation.GELU, layernorm_embedding=True
    )
    encoder.scale_embeddings = False
    encoder.embeddings[0].weight = weights["embeddings.word_embeddings.weight"]
    # Positions count from just after the padding token's id, and every token is of type 0.
    positions = weights["embeddings.position_embeddings.weight"][config["pad_token_id"] + 1 :]
    encoder.position_encodings.encodings = positions + weights["embeddings.token_type_embeddings.weight"][0]
    encoder.layernorm_embedding.gamma, encoder.layernorm_embedding.beta = joined("embeddings.LayerNorm")
    for number, layer in enumerate(encoder.layer):
        at, attention, ffn = f"encoder.layer.{number}", layer.self_attention, layer.ffn
        for linear, names in [
            (attention.linear[0], ["attention.self.query", "attention.self.key", "attention.self.value"]),
            (attention.linear[1], ["attention.output.dense"]),
            (ffn.linear_0, ["intermediate.dense"]),
            (ffn.linear_1, ["output.dense"]),
        ]:
            linear.weight, linear.bias = joined(*(f"{at}.{name}" for name in names))
        attention.layer_norm.gamma, attention.layer_norm.beta = joined(f"{at}.attention.output.LayerNorm")
        ffn.layer_norm.gamma, ffn.layer_norm.beta = joined(f"{at}.output.LayerNorm")
    model = transformer_spec.TransformerEncoderModelSpec(encoder)
    model.config.layer_norm_epsilon = config["layer_norm_eps"]
    model.register_vocabulary([*map(str, range(config["vocab_size"]))])  # it is given ids, and never looks one up
    return model


class Encoder:
    def __init__(self) -> None:
        self._tokenizer = Tokenizer.from_file(str(ENCODER_FOLDER / "tokenizer.json")).compile()
        threads = min(max((os.cpu_count() or 1) - 1, 1), 4)  # a core is left for the server
        self._model = ctranslate2.Encoder(str(ENCODER_FOLDER), compute_type="auto", intra_threads=threads)

    def encode(self, texts: list[str]) -> Encoded:
        """One at a time: padding a batch costs more than it saves, and a vector never depends on its neighbours."""
        encoded = Encoded()
        for text in texts:
            ids = self._tokenizer.encode(
                text[: _LONGEST * 20], encode_special_tokens=True, truncation=Truncation(_LONGEST)
            ).ids
            first = np.asarray(self._model.forward_batch([ids]).last_hidden_state)[0, 0]
            encoded.vectors.append((first / np.linalg.norm(first)).tolist())
            encoded.tokens += len(ids)
        return encoded


def main() -> None:
    replies = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)  # libraries log to standard output
    try:
        prepare()
        encoder = Encoder()
        for line in sys.stdin.buffer:
            replies.write(msgspec.json.encode(encoder.encode(msgspec.json.decode(line))) + b"\n")
    except BrokenPipeError:
        pass
    except Exception as error:
        replies.write(msgspec.json.encode(Encoded(error=f"{type(error).__name__}: {error}")) + b"\n")


if __name__ == "__main__":
    main()
