"""Compiling a transformers model's whole generation into one function."""

import copy
from collections.abc import Mapping
from typing import Any

import torch

from tvmb._compile import compile
from tvmb._executable import Executable

_HALF_PRECISION = {torch.float16: "f16", torch.bfloat16: "bf16"}


def _narrows(options: Mapping[str, Any]) -> bool:
    """Whether the usual pass that stores weights narrow will run."""
    if options.get("opt_level") == 0 or options.get("passes"):
        return False
    disabled = options.get("disabled_passes") or ()
    return "narrow-weights" not in ([disabled] if isinstance(disabled, str) else disabled)


def compile_generate(
    model: Any,
    generation_config: object = None,
    *,
    example_inputs: Mapping[str, torch.Tensor] | None = None,
    **options: Any,
) -> Executable:
    """Compiles a decoder or encoder-decoder model of transformers, so that one invoke of "main"
    reads a prompt and generates the tokens that follow it.

    `generation_config` is a `GenerationConfig` or a dict, whose entries replace the model's own.
    `example_inputs` has the encoder's arguments, if they are neither tokens nor a spectrogram.
    The other options are those of `tvmb.compile`. A half-precision model computes in float32, and
    its `weights` stay as narrow as they were.
    """
    from tvmb.torch._generate.loop import generation_module  # which imports transformers

    model = getattr(model, "_orig_mod", model)  # as it was before torch.compile
    if not hasattr(model, "can_generate") or not model.can_generate():
        found = type(model).__name__
        raise TypeError(f"expected a transformers model that can generate, got {found}")
    if model.dtype in _HALF_PRECISION:
        if _narrows(options):
            options["weights"] = options.get("weights") or _HALF_PRECISION[model.dtype]
        model = copy.deepcopy(model).float()
    return compile(generation_module(model, generation_config, example_inputs), **options)
