"""usage: chat_model.py FILE NAME whole|small

Downloads a Llama that has SmolLM's kind of tokenizer, and writes it for llama.cpp with its chat template.
`small` keeps the tokenizer and the template, but has few and narrow layers, with seeded weights.
"""

import json
import re
import sys
from pathlib import Path

import gguf
import torch
import transformers as tf
from huggingface_hub import hf_hub_download
from safetensors.torch import save_file

from comparison.machine import Json
from comparison.peers.gguf_file import describe, renamed_tensors

SMALL = {
    "num_hidden_layers": 6,
    "hidden_size": 64,
    "intermediate_size": 2048,
    "num_attention_heads": 1,
    "num_key_value_heads": 1,
    "tie_word_embeddings": False,
}


def add_tokenizer(writer: gguf.GGUFWriter, folder: Path, tokens: list[str], special: set[str]) -> None:
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType["CONTROL" if token in special else "NORMAL"] for token in tokens])
    writer.add_add_bos_token(False)
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)


def save_seeded_weights(config: Json, tokens: list[str], folder: Path) -> None:
    torch.manual_seed(1)
    weights = tf.AutoModelForCausalLM.from_config(tf.AutoConfig.for_model(**config)).state_dict()  # type: ignore[no-untyped-call]
    # It says only whole words, so that every token has text, as nearly all of a real model's have.
    weights["lm_head.weight"][[not re.fullmatch("Ġ[a-z]+", token) for token in tokens]] = 0
    save_file(weights, folder / "model.safetensors")


def main(file: Path, name: str, size: str) -> None:
    parts = ["config.json", "tokenizer.json", "tokenizer_config.json"]
    parts += ["model.safetensors"] if size == "whole" else []
    (folder,) = {Path(hf_hub_download(name, part)).parent for part in parts}
    config = json.loads((folder / "config.json").read_text())
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    tokens = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    if size == "small":
        config |= SMALL
        save_seeded_weights(config, tokens, file.parent)

    writer = gguf.GGUFWriter(file, "llama")
    describe(writer, config)
    add_tokenizer(writer, folder, tokens, {token["content"] for token in tokenizer["added_tokens"]})
    for known_as, tensor in renamed_tensors(file.parent if size == "small" else folder, config):
        writer.add_tensor(known_as, tensor.float().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], sys.argv[3])
