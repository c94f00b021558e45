"""The language models of the CPU's rows, as Hugging Face folders. Each may write below `parent`."""

import importlib.util
import json
from pathlib import Path

from comparison.machine import NotMeasured

GRANITE = "ibm-granite/granite-3.1-1b-a400m-instruct"
LAYERS, WIDTH, INNER, HEADS, KV_HEADS, VOCABULARY = 22, 2048, 5632, 32, 4, 32000
CONTEXT, EPSILON, ROTARY_BASE = 2048, 1e-5, 10000.0


def seeded_llama(parent: Path) -> Path:
    """1.1 B parameters in 2.2 GB. Every layer has the same values, which makes no difference to speed."""
    if not (importlib.util.find_spec("torch") and importlib.util.find_spec("safetensors")):
        raise NotMeasured("writing the model needs torch and safetensors")
    import torch
    from safetensors.torch import save_file

    draw = torch.Generator().manual_seed(1)

    def matrix(rows: int, columns: int) -> torch.Tensor:
        return torch.randn(rows, columns, generator=draw).mul(columns**-0.5).bfloat16()

    kv_width = WIDTH // HEADS * KV_HEADS
    block = {
        "self_attn.q_proj": matrix(WIDTH, WIDTH),
        "self_attn.k_proj": matrix(kv_width, WIDTH),
        "self_attn.v_proj": matrix(kv_width, WIDTH),
        "self_attn.o_proj": matrix(WIDTH, WIDTH),
        "mlp.gate_proj": matrix(INNER, WIDTH),
        "mlp.up_proj": matrix(INNER, WIDTH),
        "mlp.down_proj": matrix(WIDTH, INNER),
        "input_layernorm": torch.ones(WIDTH).bfloat16(),
        "post_attention_layernorm": torch.ones(WIDTH).bfloat16(),
    }
    weights = {
        f"model.layers.{layer}.{name}.weight": block[name].clone()
        for layer in range(LAYERS)
        for name in block
    }
    weights["model.embed_tokens.weight"] = matrix(VOCABULARY, WIDTH) * WIDTH**0.5
    weights["lm_head.weight"] = matrix(VOCABULARY, WIDTH)
    weights["model.norm.weight"] = block["input_layernorm"]
    config = {
        "model_type": "llama",
        "num_hidden_layers": LAYERS,
        "hidden_size": WIDTH,
        "intermediate_size": INNER,
        "num_attention_heads": HEADS,
        "num_key_value_heads": KV_HEADS,
        "vocab_size": VOCABULARY,
        "max_position_embeddings": CONTEXT,
        "hidden_act": "silu",
        "rms_norm_eps": EPSILON,
        "rope_theta": ROTARY_BASE,
        "tie_word_embeddings": False,
    }
    folder = parent / "llama"
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    save_file(weights, folder / "model.safetensors")
    return folder


def trained_granite(_parent: Path) -> Path:
    """Trained weights, since a router's choices are part of the work. The download takes 2.7 GB."""
    if not importlib.util.find_spec("huggingface_hub"):
        raise NotMeasured(f"finding {GRANITE} needs huggingface_hub")
    import huggingface_hub as hub

    try:
        files = [hub.hf_hub_download(GRANITE, file) for file in ("config.json", "model.safetensors")]
    except Exception as error:
        raise NotMeasured(f"{GRANITE} is not cached and cannot be downloaded: {error!r}") from error
    return Path(files[0]).parent
