"""Hugging Face folders that are quick to run."""

import torch
import transformers as tf


def small_resnet(folder, seed=1, **changes):
    torch.manual_seed(seed)
    shape = tf.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1], num_labels=10)
    shape.update(changes)
    model = tf.ResNetForImageClassification(shape).eval()
    model.save_pretrained(folder)
    return model


def small_bert(folder, **changes):
    torch.manual_seed(1)
    shape = tf.BertConfig(
        vocab_size=500,
        hidden_size=64,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=128,
        initializer_range=0.2,
    )
    shape.update(changes)
    model = tf.BertForQuestionAnswering(shape).eval()
    model.save_pretrained(folder)
    return model


SMALL_DECODER = {
    "vocab_size": 512,
    "hidden_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "intermediate_size": 128,
    "max_position_embeddings": 256,
    "initializer_range": 0.1,
}


def small_llama(folder, seed=1):
    torch.manual_seed(seed)
    model = tf.LlamaForCausalLM(tf.LlamaConfig(**SMALL_DECODER)).eval()
    model.save_pretrained(folder)
    return model


def llama_with_outliers(folder):
    """A channel of each norm, of V and of `up` is far larger, and the weights that read it are smaller."""
    torch.manual_seed(1)
    model = tf.LlamaForCausalLM(tf.LlamaConfig(**SMALL_DECODER | {"num_attention_heads": 4})).eval()

    def enlarge(writer, channel, readers, columns, factor=50):
        writer.weight.data[channel] *= factor
        for reader in readers:
            reader.weight.data[:, columns] /= factor

    for layer in model.model.layers:
        attention, mlp = layer.self_attn, layer.mlp
        enlarge(layer.input_layernorm, 3, [attention.q_proj, attention.k_proj, attention.v_proj], 3)
        enlarge(layer.post_attention_layernorm, 40, [mlp.gate_proj, mlp.up_proj], 40)
        enlarge(attention.v_proj, 21, [attention.o_proj], [37, 53])  # in the second shard, for two heads
        enlarge(mlp.up_proj, 100, [mlp.down_proj], 100)
    enlarge(mlp.up_proj, 7, [mlp.down_proj], 7, factor=10_000)
    model.save_pretrained(folder)


def small_mixtral(folder):
    torch.manual_seed(1)
    tf.MixtralForCausalLM(tf.MixtralConfig(**SMALL_DECODER, num_local_experts=4)).save_pretrained(folder)
