"""Fetches a small Llama-shaped chat model, and writes it as one GGUF file for llama.cpp."""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401  (teaches numpy the checkpoint's bfloat16)
import numpy
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def describe_shape(writer, config):
    for put, key in [
        (writer.add_vocab_size, "vocab_size"),
        (writer.add_context_length, "max_position_embeddings"),
        (writer.add_block_count, "num_hidden_layers"),
        (writer.add_embedding_length, "hidden_size"),
        (writer.add_feed_forward_length, "intermediate_size"),
        (writer.add_head_count, "num_attention_heads"),
        (writer.add_head_count_kv, "num_key_value_heads"),
        (writer.add_layer_norm_rms_eps, "rms_norm_eps"),
        (writer.add_rope_freq_base, "rope_theta"),
    ]:
        put(config[key])


def describe_tokenizer(writer, folder):
    tokenizer = json.loads((folder / "tokenizer.json").read_text(encoding="utf-8"))
    spelling = {number: token for token, number in tokenizer["model"]["vocab"].items()}
    kinds = [gguf.TokenType.NORMAL] * len(spelling)
    for added in tokenizer["added_tokens"]:
        if added["special"]:
            kinds[added["id"]] = gguf.TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([spelling[number] for number in range(len(spelling))])
    writer.add_token_types(kinds)
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)


def pair_rotary_rows(matrix, head_size):
    """The checkpoint rotates row i of a head with row i + half; llama.cpp rotates neighbours."""
    within_head = numpy.arange(head_size).reshape(2, -1).T.ravel()
    head_starts = numpy.arange(0, len(matrix), head_size)
    return matrix[numpy.add.outer(head_starts, within_head).ravel()]


def convert(destination):
    folder = Path(snapshot_download(MODEL, allow_patterns=["*.json", "model.safetensors"]))
    config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
    writer = gguf.GGUFWriter(destination, arch="llama")
    describe_shape(writer, config)
    describe_tokenizer(writer, folder)

    head_size = config["hidden_size"] // config["num_attention_heads"]
    renamed = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weights in load_file(folder / "model.safetensors").items():
        layer = name.removesuffix(".weight")
        if layer.endswith(("q_proj", "k_proj")):
            weights = pair_rotary_rows(weights, head_size)
        precision = numpy.float16 if weights.ndim > 1 else numpy.float32
        writer.add_tensor(f"{renamed[layer]}.weight", weights.astype(numpy.float32).astype(precision))

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    convert(sys.argv[1])
