"""Flax models, exported to tvmb with symbolic sizes, and jitted by JAX for one shape."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from engines import Call, Feed

# The sizes that the export leaves open, for each class of flax_models.py.
AXES = {"Encoder": "batch, length", "ResNet": "batch, ..."}


def _model(name: str, feed: Feed) -> tuple[Any, Any]:
    import flax_models

    model = getattr(flax_models, name)()
    return model, flax_models.random_variables(model, *feed.values())


def compile_flax(name: str, feed: Feed, destination: Path) -> None:
    import flax_models
    import tvmb

    model, variables = _model(name, feed)
    exported = flax_models.export(model, variables, feed, AXES[name])
    tvmb.compile(tvmb.from_stablehlo(exported, bind={"variables": variables})).save(destination)


def open_jax(name: str, example: Feed, threads: int) -> Call:
    """XLA starts a thread for each core that the process may use, and has no other setting."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    os.environ["JAX_PLATFORMS"] = "cpu"
    import jax

    model, variables = _model(name, example)
    apply, resident = jax.jit(model.apply), jax.device_put(variables)
    return lambda feed: [np.asarray(apply(resident, *feed.values()))]
