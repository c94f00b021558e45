"""Converts a Llama or a Granite mixture of experts from a Hugging Face folder to llama.cpp's format."""

import json
from collections.abc import Iterator
from pathlib import Path

import gguf
import torch
from safetensors.torch import load_file

from comparison.machine import Json

ARCHITECTURES = {"llama": gguf.MODEL_ARCH.LLAMA, "granitemoe": gguf.MODEL_ARCH.GRANITE_MOE}


def describe(writer: gguf.GGUFWriter, config: Json) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_tokenizer_model("none")
    if config["model_type"] == "granitemoe":
        writer.add_expert_count(config["num_local_experts"])
        writer.add_expert_used_count(config["num_experts_per_tok"])
        writer.add_attention_scale(config["attention_multiplier"])
        writer.add_embedding_scale(config["embedding_multiplier"])
        writer.add_residual_scale(config["residual_multiplier"])
        writer.add_logit_scale(config["logits_scaling"])


def renamed_tensors(folder: Path, config: Json) -> Iterator[tuple[str, torch.Tensor]]:
    names = gguf.get_tensor_name_map(ARCHITECTURES[config["model_type"]], config["num_hidden_layers"])
    half_head = config["hidden_size"] // config["num_attention_heads"] // 2
    for name, tensor in load_file(folder / "model.safetensors").items():
        if name.endswith("input_linear.weight"):
            for part, half in zip(("gate", "up"), tensor.chunk(2, dim=1), strict=True):
                yield f"blk.{name.split('.')[2]}.ffn_{part}_exps.weight", half
            continue
        known_as = names.get_name(name, try_suffixes=[".weight"])
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # llama.cpp turns neighbouring pairs, and transformers pairs that lie half a head apart.
            yield known_as, tensor.view(-1, 2, half_head, tensor.shape[1]).transpose(1, 2).flatten(0, 2)
        else:
            yield known_as, tensor


def write_gguf(folder: Path, path: Path, type_name: str) -> None:
    """Norms and routers stay in fp32, as llama.cpp's own converter leaves them."""
    config = json.loads((folder / "config.json").read_text())
    element = gguf.GGMLQuantizationType[type_name]
    writer = gguf.GGUFWriter(path, config["model_type"])
    describe(writer, config)
    for name, tensor in renamed_tensors(folder, config):
        if tensor.dim() == 1 or "ffn_gate_inp" in name:
            writer.add_tensor(name, tensor.float().numpy())
        elif type_name == "BF16":
            writer.add_tensor(
                name, tensor.bfloat16().contiguous().view(torch.uint8).numpy(), raw_dtype=element
            )
        else:
            writer.add_tensor(name, gguf.quantize(tensor.float().numpy(), element), raw_dtype=element)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
