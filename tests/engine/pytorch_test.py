"""Each model against PyTorch and transformers, on the same checkpoint and the same requests."""

import json
import os
import struct
import subprocess
from functools import partial

import pytest
import torch
import transformers as tf
from downloads import GRANITE, model_folder
from safetensors import safe_open

MEAN = torch.tensor([0.485, 0.456, 0.406])
DEVIATION = torch.tensor([0.229, 0.224, 0.225])
PROBES = 4
UNAVAILABLE = 77
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# Limits on the error over the spread between the probes' outputs. bf16 has the output check's own.
LIMITS = {"fp32": 1e-3, "bf16": 0.1}
BACKENDS = [("host", "fp32"), ("reference", "fp32"), ("cpu", "fp32"), ("cpu", "bf16")]


def run_hpinfer(model, backend, precision, samples, stdin=""):
    """The weights' origin, the parameter count, and the requests and outputs: probes, then samples."""
    command = [os.environ["MODEL_OUTPUTS"], str(model), backend, precision, str(samples)]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=300, check=False)
    if done.returncode == UNAVAILABLE:
        pytest.skip(f"this build or CPU has no {precision} on the {backend} backend")
    assert done.returncode == 0, done.stderr
    origin, parameters, *lines = done.stdout.splitlines()
    rows = [line.split() for line in lines]
    assert len(rows) == PROBES + samples
    outputs = [torch.tensor([float(value) for value in row[1:]]) for row in rows]
    return origin, int(parameters), [bytearray.fromhex(row[0]) for row in rows], outputs


def image_logits(model, request):
    image = torch.frombuffer(request, dtype=torch.uint8).reshape(1, 224, 224, 3)
    return model(((image / 255 - MEAN) / DEVIATION).permute(0, 3, 1, 2)).logits.flatten()


def span_logits(model, request):
    answer = model(torch.frombuffer(request, dtype=torch.int32).long()[None])
    return torch.stack([answer.start_logits, answer.end_logits], dim=-1).flatten()


def assert_close(outputs, expected, precision):
    probes = torch.stack(expected[:PROBES])
    spread = (probes - probes.mean(dim=0)).square().mean().sqrt()
    assert spread > 0.01
    for output, wanted in zip(outputs, expected, strict=True):
        assert output.shape == wanted.shape
        assert (output - wanted).square().mean().sqrt() / spread < LIMITS[precision]


def assert_agrees(peer, name, backend, precision, samples):
    origin, parameters, requests, outputs = run_hpinfer(name, backend, precision, samples)
    logits = image_logits if peer.config.model_type == "resnet" else span_logits
    with torch.inference_mode():
        expected = [logits(peer, request) for request in requests]
    assert_close(outputs, expected, precision)
    assert parameters == peer.num_parameters()
    assert "seeded" not in origin


def seeded(model_class, config):
    """With every tensor random: transformers starts norms and biases at values that hide mistakes."""
    torch.manual_seed(1)
    model = model_class(config).eval()
    for name, tensor in model.state_dict().items():
        if tensor.dim() == 3:  # a matrix for each expert
            tensor.normal_(0, tensor.shape[-1] ** -0.5)
        elif tensor.dim() > 1:
            tensor.normal_(0, (2 if tensor.dim() == 4 else 1) ** 0.5 / tensor[0].numel() ** 0.5)
        elif name.endswith(("weight", "running_var")):
            tensor.uniform_(0.6, 1.4)
        elif tensor.is_floating_point():
            tensor.normal_(0, 0.2)
    return model


def small_resnet(**changes):
    shape = {"embedding_size": 16, "hidden_sizes": [32, 64, 96], "depths": [2, 1, 2], "num_labels": 37}
    return seeded(tf.ResNetForImageClassification, tf.ResNetConfig(**shape | changes))


def small_bert(**changes):
    shape = {"hidden_size": 64, "num_hidden_layers": 3, "num_attention_heads": 4, "intermediate_size": 96}
    return seeded(tf.BertForQuestionAnswering, tf.BertConfig(vocab_size=300, **shape | changes))


# Name: the model, the type that it is saved in, and the largest shard.
CHECKPOINTS = {
    "resnet": (small_resnet, torch.float32, "1GB"),
    "resnet-v1-f16": (
        lambda: small_resnet(downsample_in_bottleneck=True, downsample_in_first_stage=True),
        torch.float16,
        "1GB",
    ),
    "bert-sharded": (small_bert, torch.float32, "150KB"),
    "bert-relu-bf16": (
        lambda: small_bert(hidden_act="relu", max_position_embeddings=100, layer_norm_eps=0.01),
        torch.bfloat16,
        "1GB",
    ),
}


@pytest.fixture(scope="module", params=CHECKPOINTS)
def checkpoint(request, tmp_path_factory):
    make, dtype, shard = CHECKPOINTS[request.param]
    folder = tmp_path_factory.mktemp(request.param)
    model = make().to(dtype)
    model.save_pretrained(folder, max_shard_size=shard)
    assert (len(list(folder.glob("*.safetensors"))) > 1) == ("sharded" in request.param)
    return model.float(), folder


@pytest.mark.parametrize(("backend", "precision"), BACKENDS)
def test_seeded_checkpoint(checkpoint, backend, precision):
    assert_agrees(*checkpoint, backend, precision, samples=3)


def download(name, *more_files):
    return str(model_folder(name, more_files))


@pytest.fixture(scope="module")
def trained_resnet():
    return tf.ResNetForImageClassification.from_pretrained(download("microsoft/resnet-50"))


@pytest.mark.parametrize(("backend", "precision"), [BACKENDS[0], BACKENDS[3]])
def test_trained_resnet(trained_resnet, backend, precision):
    assert_agrees(trained_resnet, "microsoft/resnet-50", backend, precision, samples=0)


@pytest.mark.parametrize(("backend", "precision"), [BACKENDS[0], BACKENDS[3]])
def test_trained_bert(backend, precision):
    """The checkpoint has no head, so the outputs must be some affine function of transformers' states.

    That function is fitted, which takes more tokens than the 769 unknowns of each logit.
    """
    name = "google-bert/bert-base-uncased"
    peer = tf.BertModel.from_pretrained(download(name), add_pooling_layer=False)
    origin, parameters, requests, outputs = run_hpinfer(name, backend, precision, samples=5)
    assert "seeded" in origin
    assert parameters == peer.num_parameters() + 2 * 769
    with torch.inference_mode():
        tokens = [torch.frombuffer(request, dtype=torch.int32).long()[None] for request in requests]
        states = torch.cat([peer(text).last_hidden_state[0] for text in tokens]).double()
    states = torch.nn.functional.pad(states, (0, 1), value=1)
    logits = torch.cat(outputs).reshape(-1, 2).double()
    spare = len(states) - 769
    assert spare > 200
    error = states @ torch.linalg.lstsq(states, logits, driver="gelsd").solution - logits
    assert (error.square().sum(dim=0) / spare).sqrt().div(logits.std(dim=0)).max() < LIMITS[precision]


def text_request(prompt, forced=(), output_tokens=None):
    words = [output_tokens or len(forced), len(forced), *forced, *prompt]
    return struct.pack(f"<{len(words)}i", *words).hex()


def forced_logits(model, request):
    """In one pass without a cache, thinned as the output check has them."""
    words = torch.frombuffer(request, dtype=torch.int32).long()
    count = int(words[1])
    text = torch.cat([words[2 + count :], words[2 : 1 + count]])
    stride = model.config.vocab_size // 1000 | 1
    with torch.inference_mode():
        return model(text[None], use_cache=False).logits[0, -count:, ::stride].flatten()


def small_decoder(model_class, **changes):
    shape = {"hidden_size": 128, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 176}
    more = {"vocab_size": 301, "max_position_embeddings": 512}
    return seeded(model_class, model_class.config_class(**shape | more | changes))


def small_llama(**changes):
    return small_decoder(tf.LlamaForCausalLM, **changes)


def grouped(model_class, **changes):
    return partial(small_decoder, model_class, **{"num_key_value_heads": 2} | changes)


def small_gptj():
    shape = {"n_embd": 128, "n_layer": 2, "n_head": 4, "rotary_dim": 8, "n_positions": 512}
    return seeded(tf.GPTJForCausalLM, tf.GPTJConfig(vocab_size=3001, bos_token_id=0, eos_token_id=0, **shape))


def small_llama31():
    """With so short an original context, each of the three bands of frequencies turns far within a probe."""
    rope = {"rope_type": "llama3", "rope_theta": 500.0, "factor": 8.0, "original_max_position_embeddings": 64}
    bands = {"low_freq_factor": 1.0, "high_freq_factor": 4.0}
    return small_llama(num_key_value_heads=2, rope_parameters=rope | bands)


def unusual_llama():
    rope = {"rope_type": "linear", "rope_theta": 2000.0, "factor": 3.0}
    options = {"attention_bias": True, "mlp_bias": True, "tie_word_embeddings": True, "rms_norm_eps": 0.01}
    return small_llama(num_key_value_heads=2, head_dim=64, rope_parameters=rope, **options)


def respell_as_version_4(folder, type_key):
    config = json.loads((folder / "config.json").read_text())
    rope = config.pop("rope_parameters")
    config["rope_theta"] = rope.pop("rope_theta")
    rope[type_key] = rope.pop("rope_type")
    (folder / "config.json").write_text(json.dumps(config | {"rope_scaling": rope}))


# Name: the model, the type that it is saved in, and what version 4 of transformers called its kind of rope.
DECODERS = {
    "llama2": (small_llama, torch.float16, None),
    "llama3.1": (small_llama31, torch.bfloat16, None),
    "llama3.1-version-4": (small_llama31, torch.float32, "rope_type"),
    "tied-biased-linear-version-4": (unusual_llama, torch.float32, "type"),
    "gptj": (small_gptj, torch.float32, None),
    "mistral": (grouped(tf.MistralForCausalLM, head_dim=16, sliding_window=None), torch.bfloat16, None),
    "qwen2": (grouped(tf.Qwen2ForCausalLM, hidden_size=224, num_attention_heads=14), torch.float32, None),
    "qwen3": (grouped(tf.Qwen3ForCausalLM, head_dim=64, rms_norm_eps=0.01), torch.float32, None),
    # Where every expert is picked, no near-tie can flip in 16 bits.
    "mixtral-of-3": (
        grouped(tf.MixtralForCausalLM, intermediate_size=96, num_local_experts=3, num_experts_per_tok=3),
        torch.bfloat16,
        None,
    ),
}


@pytest.fixture(scope="module", params=DECODERS)
def decoder(request, tmp_path_factory):
    make, dtype, type_key = DECODERS[request.param]
    folder = tmp_path_factory.mktemp("decoder")
    model = make()
    model.to(dtype).save_pretrained(folder, max_shard_size="1MB")
    if type_key:
        respell_as_version_4(folder, type_key)
    return type(model).from_pretrained(folder, dtype=torch.float32), folder


def assert_decoder_agrees(peer, folder, backend, precision):
    tokens = torch.randint(peer.config.vocab_size, (200,), generator=torch.manual_seed(2)).tolist()
    extra = [text_request(tokens[:180], tokens[180:]), text_request(tokens[:2], tokens[2:20])]
    _, parameters, requests, outputs = run_hpinfer(folder, backend, precision, len(extra), "\n".join(extra))
    assert_close(outputs, [forced_logits(peer, request) for request in requests], precision)
    assert parameters == peer.num_parameters()


@pytest.mark.parametrize(("backend", "precision"), BACKENDS)
def test_seeded_decoder(decoder, backend, precision):
    assert_decoder_agrees(*decoder, backend, precision)


QWEN_EXPERTS = {"head_dim": 64, "moe_intermediate_size": 32, "num_experts": 12, "num_experts_per_tok": 4}
GRANITE_MULTIPLIERS = {
    "embedding_multiplier": 12.0,
    "attention_multiplier": 0.11,
    "residual_multiplier": 0.6,
    "logits_scaling": 6.0,
}
MIXTURES = {
    "mixtral": grouped(tf.MixtralForCausalLM, intermediate_size=96),
    "qwen3_moe": grouped(tf.Qwen3MoeForCausalLM, norm_topk_prob=True, **QWEN_EXPERTS),
    "qwen3_moe-not-renormalised": grouped(tf.Qwen3MoeForCausalLM, norm_topk_prob=False, **QWEN_EXPERTS),
    "granitemoe": grouped(
        tf.GraniteMoeForCausalLM, intermediate_size=64, tie_word_embeddings=True, **GRANITE_MULTIPLIERS
    ),
}


@pytest.mark.parametrize("family", MIXTURES)
@pytest.mark.parametrize(("backend", "naming"), [("host", 4), ("reference", 4), ("cpu", 4), ("cpu", 5)])
def test_seeded_mixture(family, backend, naming, tmp_path):
    """In fp32, since in 16 bits a near-tie between experts may fall either way."""
    peer = MIXTURES[family]()
    peer.save_pretrained(tmp_path, save_original_format=naming == 4)
    with safe_open(tmp_path / "model.safetensors", "pt") as saved:
        names = saved.keys()
    assert any(name.endswith("experts.gate_up_proj") for name in names) == (naming == 5)
    assert_decoder_agrees(peer, tmp_path, backend, "fp32")


def test_trained_llama_passes_the_output_check_in_bf16():
    peer = tf.LlamaForCausalLM.from_pretrained(download(SMOL), dtype=torch.float32)
    _, parameters, requests, outputs = run_hpinfer(SMOL, "cpu", "bf16", 0)
    assert parameters == peer.num_parameters()
    assert_close(outputs, [forced_logits(peer, request) for request in requests], "bf16")


@pytest.mark.parametrize("name", [SMOL, GRANITE])
def test_trained_decoder_chooses_the_same_tokens(name):
    folder = download(name, "tokenizer.json")
    tokenizer = tf.PreTrainedTokenizerFast(tokenizer_file=f"{folder}/tokenizer.json")
    prompts = [
        tokenizer.encode(text) for text in ["The tides are caused by", "def is_prime(n):\n    if n < 2:"]
    ]
    stdin = "\n".join(text_request(prompt, output_tokens=24) for prompt in prompts)
    _, parameters, _, outputs = run_hpinfer(name, "cpu", "fp32", len(prompts), stdin)
    # Only now, so that there are never two copies in memory.
    peer = tf.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    assert parameters == peer.num_parameters()
    for prompt, output in zip(prompts, outputs[PROBES:], strict=True):
        # Greedy means that each token is the best one after those before it, which one pass shows.
        chosen = output.long().tolist()
        with torch.inference_mode():
            logits = peer(torch.tensor([prompt + chosen[:-1]])).logits[0, -24:]
        assert chosen == logits.argmax(dim=-1).tolist()
        assert len(set(chosen)) > 8
