"""Tiny transformers models with random weights, and what transformers generates with them."""

import torch
import transformers

import tvmb
import tvmb.torch

VOCABULARY, CONTEXT, EOS = 200, 400, 2

# Weights are large enough that the tokens vary, and follow from the whole prompt.
_DECODER = {
    **{"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4},
    **{"max_position_embeddings": CONTEXT, "initializer_range": 0.3},
    **{"eos_token_id": EOS, "bos_token_id": 1, "pad_token_id": 0},
}
_GROUPED = _DECODER | {"intermediate_size": 48, "num_key_value_heads": 2}
_SEQUENCES = {
    **{"d_model": 32, "encoder_layers": 1, "decoder_layers": 2, "init_std": 0.5},
    **{f"{side}_attention_heads": 4 for side in ("encoder", "decoder")},
    **{f"{side}_ffn_dim": 48 for side in ("encoder", "decoder")},
}
_CONFIGS = {
    "gpt2": _DECODER,
    "gpt_neox": _DECODER | {"intermediate_size": 48},
    "opt": _DECODER | {"ffn_dim": 48, "word_embed_proj_dim": 32, "init_std": 0.3},
    **dict.fromkeys(("llama", "qwen2", "phi"), _GROUPED),
    "mistral": _GROUPED | {"sliding_window": 6},
    "gemma2": _GROUPED | {"sliding_window": 6, "head_dim": 8, "tie_word_embeddings": False},
    "mamba": {"hidden_size": 8, "num_hidden_layers": 1},
    "bart": _SEQUENCES | {"max_position_embeddings": CONTEXT},
    "t5": {
        **{"d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 2, "num_heads": 4},
        **{"decoder_start_token_id": 0, "initializer_factor": 3.0},
    },
    "whisper": {
        **_SEQUENCES,
        **{"num_mel_bins": 8, "max_source_positions": 10, "max_target_positions": 40},
        **{"eos_token_id": EOS, "bos_token_id": EOS, "pad_token_id": EOS},
        **{"decoder_start_token_id": 3, "begin_suppress_tokens": None},
    },
}


def tiny(family, **changes):
    torch.manual_seed(0)
    entries = {"vocab_size": VOCABULARY} | _CONFIGS[family] | changes
    config = transformers.AutoConfig.for_model(family, **entries)
    if family == "whisper":
        return transformers.WhisperForConditionalGeneration(config).eval()
    kind = "AutoModelForSeq2SeqLM" if config.is_encoder_decoder else "AutoModelForCausalLM"
    return getattr(transformers, kind).from_config(config).eval()


def generator(model, *config, **options):
    return tvmb.VirtualMachine(tvmb.torch.compile_generate(model, *config, **options))


def prompts(batch, length):
    """All but the first are padded on the left."""
    ids = torch.randint(EOS + 1, VOCABULARY, (batch, length), generator=torch.manual_seed(length))
    mask = torch.arange(length) >= torch.arange(batch)[:, None] * length // batch
    return {"input_ids": ids * mask, "attention_mask": mask.long()}


def expected_tokens(model, inputs, **settings):
    """The new ones. Whisper's own `generate` leaves out its prompt, and the end token."""
    if "input_features" in inputs:
        output = model.generate(**inputs, **settings, return_dict_in_generate=True).sequences
        start = output[0].tolist().index(model.generation_config.no_timestamps_token_id) + 1
    else:
        output = model.generate(**inputs, **settings)
        start = 1 if model.config.is_encoder_decoder else inputs["input_ids"].shape[1]
    return output[:, start:].tolist()


def tokens(vm, inputs, **settings):
    return vm["main"](**inputs, **settings).numpy().tolist()


def assert_generates_alike(vm, model, inputs, **settings):
    """Gives the tokens."""
    generated = tokens(vm, inputs, **settings)
    assert generated == expected_tokens(model, inputs, **settings)
    return generated
