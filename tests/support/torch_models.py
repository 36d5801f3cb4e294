"""Published architectures, either with their published weights or tiny with random ones."""

from collections.abc import Callable
from dataclasses import dataclass, field

import timm
import torch
import transformers
from torch.export import Dim

from support.small_models import padded_tokens

VOCABULARY = 100


def tokens(batch, length):
    """The first sequence is full, and the others are padded."""
    padded = padded_tokens(batch, length, VOCABULARY)
    return {name: torch.from_numpy(array) for name, array in padded.items()}


def translation(batch, length):
    answer = tokens(batch, length // 2 + 1)
    return tokens(batch, length) | {f"decoder_{name}": x for name, x in answer.items()}


@dataclass(frozen=True)
class Architecture:
    load: Callable  # from whether it is to be tiny
    inputs: Callable  # from the model, a batch size and a length
    axes: dict  # the dynamic axes of each input
    options: dict = field(default_factory=dict)

    def model(self, tiny):
        torch.manual_seed(0)
        model = self.load(tiny).eval()
        if tiny:
            _unsettle(model)
        return model

    def arguments(self, model, batch, length):
        return self.inputs(model, batch, length) | self.options

    def dynamic_shapes(self):
        axes = {name: dict.fromkeys(axes, Dim.DYNAMIC) for name, axes in self.axes.items()}
        return axes | dict.fromkeys(self.options)


@torch.no_grad()
def _unsettle(model):
    """Fresh biases are 0 and fresh scales 1, which would hide a mistake in either."""
    for vector in (*model.parameters(), *model.buffers()):
        if vector.is_floating_point() and vector.dim() == 1:
            vector += torch.rand_like(vector) / 4


def _transformer(kind, repository, **tiny_sizes):
    def load(tiny):
        model = getattr(transformers, kind)
        if tiny:
            return model(model.config_class(vocab_size=VOCABULARY, **tiny_sizes))
        return model.from_pretrained(repository)

    return load


def _vision(name, tag=None, **tiny_sizes):
    def load(tiny):
        if tiny:
            return timm.create_model(name, **tiny_sizes)
        return timm.create_model(f"{name}.{tag}", pretrained=True)

    return load


def _text(model, batch, length):
    return tokens(batch, length)


def _square_images(model, batch, length):
    return {"pixel_values": torch.randn(batch, 3, *[model.config.image_size] * 2)}


def _images(model, batch, length):
    return {"x": torch.randn(batch, 3, 64 + length, 67 + 2 * length)}


def _speech(model, batch, length):
    frames = 2 * model.config.max_source_positions
    return {
        "input_features": torch.randn(batch, model.config.num_mel_bins, frames),
        "decoder_input_ids": tokens(batch, length)["input_ids"],
    }


TEXT_AXES = {"input_ids": [0, 1], "attention_mask": [0, 1]}
NO_CACHE = {"use_cache": False}
SMALL = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 48,
}

PUBLISHED = {
    "distilbert": Architecture(
        _transformer(
            "DistilBertModel",
            "distilbert/distilbert-base-uncased",
            dim=32,
            n_layers=2,
            n_heads=4,
            hidden_dim=48,
        ),
        _text,
        TEXT_AXES,
    ),
    "distilgpt2": Architecture(
        _transformer(
            "GPT2LMHeadModel",
            "distilbert/distilgpt2",
            n_embd=32,
            n_layer=2,
            n_head=4,
            bos_token_id=0,
            eos_token_id=0,
        ),
        _text,
        TEXT_AXES,
        NO_CACHE,
    ),
    "t5": Architecture(
        _transformer(
            "T5ForConditionalGeneration",
            "google-t5/t5-small",
            d_model=32,
            d_kv=8,
            d_ff=48,
            num_layers=2,
            num_heads=4,
        ),
        lambda model, batch, length: translation(batch, length),
        TEXT_AXES | {f"decoder_{name}": axes for name, axes in TEXT_AXES.items()},
        NO_CACHE,
    ),
    "vit": Architecture(
        _transformer(
            "ViTForImageClassification", "google/vit-base-patch16-224", image_size=48, **SMALL
        ),
        _square_images,
        {"pixel_values": [0]},
    ),
    "whisper": Architecture(
        _transformer(
            "WhisperForConditionalGeneration",
            "openai/whisper-tiny",
            d_model=32,
            max_source_positions=20,
            **{
                f"{side}_{name}": size
                for side in ("encoder", "decoder")
                for name, size in (("layers", 2), ("attention_heads", 4), ("ffn_dim", 48))
            },
            **{f"{name}_token_id": 0 for name in ("pad", "bos", "eos", "decoder_start")},
        ),
        _speech,
        {"input_features": [0], "decoder_input_ids": [0, 1]},
        NO_CACHE,
    ),
    "resnet18": Architecture(
        _vision("resnet18", "a1_in1k", channels=(8, 16, 24, 32)), _images, {"x": [0, 2, 3]}
    ),
}

# These are only ever tiny.
OTHERS = {
    "llama": Architecture(
        _transformer("LlamaForCausalLM", None, num_key_value_heads=2, **SMALL),
        _text,
        TEXT_AXES,
        NO_CACHE,
    ),
    "mixtral": Architecture(
        _transformer("MixtralModel", None, num_key_value_heads=2, num_local_experts=4, **SMALL),
        _text,
        TEXT_AXES,
        NO_CACHE,
    ),
    "mobilenetv3": Architecture(_vision("mobilenetv3_small_050"), _images, {"x": [0, 2, 3]}),
    "efficientnet": Architecture(_vision("test_efficientnet"), _images, {"x": [0, 2, 3]}),
    "convnext": Architecture(_vision("test_convnext"), _images, {"x": [0, 2, 3]}),
    "swin": Architecture(
        _transformer(
            "SwinModel",
            None,
            image_size=32,
            patch_size=2,
            embed_dim=16,
            depths=[2, 2],
            num_heads=[2, 4],
            window_size=4,
        ),
        _square_images,
        {"pixel_values": [0]},
    ),
}
