"""The suite's models as PyTorch modules: export.py writes them as ONNX, and Inductor compiles them.

Each takes its inputs by name and returns one tensor. Weights that are not pretrained are seeded, so
every process builds the same ones.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn


def calibrated(model: nn.Module, batch: int = 4) -> nn.Module:
    """Gives each batch norm of an untrained model a scale, a shift and its input's statistics."""
    images = torch.randn(batch, 3, 224, 224)
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0
            nn.init.uniform_(module.weight, 0.5, 1.5)
            nn.init.normal_(module.bias, 0.0, 0.2)
    model.train()(images)
    return model


def pretrained(kind: str, repository: str) -> Any:
    import transformers

    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    return getattr(transformers, kind).from_pretrained(repository)


def from_timm(name: str, **options: Any) -> Any:
    import timm

    return timm.create_model(name, **options)


class TextEncoder(nn.Module):
    def __init__(self, repository: str) -> None:
        super().__init__()
        self.model = pretrained("AutoModel", repository)
        self.model.pooler = None  # its result is not returned

    def forward(self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor) -> Any:
        return self.model(
            input_ids=input_ids, attention_mask=attention_mask, token_type_ids=token_type_ids
        ).last_hidden_state


class FirstOutput(nn.Module):
    """A model of transformers that takes one tensor."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Tensor) -> Any:
        return self.model(x)[0]


class UNet(nn.Module):
    """Four halvings from 32 channels, and as many transposed convolutions with skip connections."""

    def __init__(self) -> None:
        super().__init__()
        widths = [32, 64, 128, 256]
        self.down = nn.ModuleList(map(self.block, [3, *widths], widths))
        self.bottom = self.block(256, 512)
        self.widen = nn.ModuleList(nn.ConvTranspose2d(2 * n, n, 2, stride=2) for n in widths[::-1])
        self.up = nn.ModuleList(self.block(2 * n, n) for n in widths[::-1])
        self.head = nn.Conv2d(32, 2, 1)

    @staticmethod
    def block(channels: int, features: int) -> nn.Module:
        layers = nn.Sequential()
        for inputs in (channels, features):
            convolution = nn.Conv2d(inputs, features, 3, padding=1, bias=False)
            layers.extend([convolution, nn.BatchNorm2d(features), nn.ReLU()])
        return layers

    def forward(self, x: Tensor) -> Any:
        skips = []
        for block in self.down:
            skips.append(block(x))
            x = nn.functional.max_pool2d(skips[-1], 2)
        x = self.bottom(x)
        for widen, block in zip(self.widen, self.up, strict=True):
            x = block(torch.cat([widen(x), skips.pop()], dim=1))
        return self.head(x)


BUILDERS: dict[str, Callable[[], Any]] = {
    "minilm": lambda: TextEncoder("sentence-transformers/all-MiniLM-L6-v2"),
    "bert": lambda: TextEncoder("google-bert/bert-base-uncased"),
    "vit": lambda: FirstOutput(
        pretrained("AutoModelForImageClassification", "google/vit-base-patch16-224")
    ),
    "whisper_encoder": lambda: FirstOutput(pretrained("AutoModel", "openai/whisper-tiny").encoder),
    "resnet50": lambda: from_timm("resnet50.a1_in1k", pretrained=True),
    "mobilenetv2": lambda: calibrated(from_timm("mobilenetv2_100")),
    "efficientnet": lambda: calibrated(from_timm("efficientnet_b0")),
    # A layer scale of the size that training leaves: it starts at 1e-6, which hides the blocks.
    "convnext": lambda: from_timm("convnext_tiny", ls_init_value=0.5),
    "unet": lambda: calibrated(UNet(), batch=1),
    "wav2vec2": lambda: FirstOutput(pretrained("AutoModelForCTC", "facebook/wav2vec2-base-960h")),
}


def build(name: str) -> Any:
    torch.manual_seed(0)
    with torch.no_grad():
        return BUILDERS[name]().eval()
