"""Tiny models with random weights, of the classes that people fine-tune."""

import torch
from torch import nn

WORDS = 23
TOKENS = {"vocab_size": WORDS, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
LAYERS = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 4}


def tiny(name):
    import transformers as hf  # Late, since it takes seconds.

    torch.manual_seed(0)
    if name == "gpt2":
        model = hf.GPT2LMHeadModel(hf.GPT2Config(n_embd=16, n_layer=2, n_head=2, n_positions=32, **TOKENS))
    elif name == "llama":
        model = hf.LlamaForCausalLM(hf.LlamaConfig(num_key_value_heads=2, tie_word_embeddings=True, **LAYERS, **TOKENS))
    elif name == "t5":
        sizes = {"d_model": 16, "d_kv": 4, "d_ff": 24, "num_layers": 2, "num_heads": 2}
        model = hf.T5ForConditionalGeneration(hf.T5Config(decoder_start_token_id=0, **sizes, **TOKENS))
    elif name == "bert":
        model = hf.BertForMaskedLM(hf.BertConfig(max_position_embeddings=32, **LAYERS, **TOKENS))
    else:
        return nn.TransformerEncoder(
            nn.TransformerEncoderLayer(16, 2, 24, batch_first=name == "encoder"), 2, None, False
        )
    for weights in model.parameters():  # As they come, they would say one word over and over.
        weights.data += 0.3 * torch.randn_like(weights)
    return model.eval()


def prompts(rows=3, length=5, seed=0):
    """The first is padded on the left."""
    tokens = torch.randint(3, WORDS, (rows, length), generator=torch.Generator().manual_seed(seed))
    tokens[0, 0] = 0
    return {"input_ids": tokens, "attention_mask": (tokens > 0).long()}
