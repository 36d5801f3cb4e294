"""Fixtures for the tests of torch.compile."""

import pytest
import torch

import tvmb
from tvmb.torch import _weights


@pytest.fixture(autouse=True)
def graph_cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("graphs")
    monkeypatch.setenv("TVMB_CACHE_DIR", str(folder))
    return folder


@pytest.fixture
def fresh_dynamo():
    torch.compiler.reset()
    torch.manual_seed(0)


@pytest.fixture
def compilations(monkeypatch):
    """A list that gains each executable which the backend compiles."""
    made = []

    def record(module, **options):
        made.append(tvmb.compile(module, **options))
        return made[-1]

    monkeypatch.setattr(_weights, "compile", record)
    return made
