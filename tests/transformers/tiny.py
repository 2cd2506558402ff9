"""Tiny untrained models of many families, made from their configs."""

import torch
import transformers as hf

SIZES = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
}
_BART = {"d_model": 16, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16}
_BART |= {"encoder_layers": 1, "decoder_layers": 1}
_BART |= {"encoder_attention_heads": 2, "decoder_attention_heads": 2}
OWN_SIZES = {
    "t5": {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "decoder_start_token_id": 0},
    "bart": _BART,
    "mbart": _BART,
    "m2m_100": _BART,
    "falcon": {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2},
    "opt": SIZES | {"ffn_dim": 32, "word_embed_proj_dim": 32},
    "distilbert": SIZES | {"hidden_dim": 32},
    "qwen3": SIZES | {"head_dim": 16},
    "gemma3_text": SIZES | {"head_dim": 16},
    "mixtral": SIZES | {"num_local_experts": 4},
    "lfm2": SIZES | {"layer_types": ["conv", "full_attention"]},
    "modernbert": SIZES | dict.fromkeys(("cls_token_id", "sep_token_id", "pad_token_id"), 1),
    "qwen3_5_text": SIZES
    | {"head_dim": 16, "layer_types": ["linear_attention", "full_attention"]}
    | {"linear_key_head_dim": 8, "linear_value_head_dim": 8}
    | {"linear_num_key_heads": 2, "linear_num_value_heads": 2},
}


def tiny(kind, head="CausalLM", vocab_size=64, **options):
    torch.manual_seed(0)
    sizes = OWN_SIZES.get(kind, SIZES)
    config = hf.AutoConfig.for_model(kind, vocab_size=vocab_size, **sizes | options)
    return getattr(hf, f"AutoModelFor{head}").from_config(config)


def arguments(folder, kind=hf.TrainingArguments, **options):
    quiet = {"report_to": [], "disable_tqdm": True, "use_cpu": True, "save_strategy": "no"}
    return kind(folder, **quiet | options)
