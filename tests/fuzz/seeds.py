"""A pytest plug-in that keeps the small files that the tests make, as seeds for tools/fuzz.

It takes each model that is read, each module that is compiled, the result, and whatever a test
leaves in its tmp_path. Each goes in the folder of its fuzz target, under $TVMB_SEEDS."""

import hashlib
import os
import tempfile
from pathlib import Path

import pytest

LARGEST_SEED = 16 << 10
TARGET_OF_SUFFIX = {
    ".json": "json",
    ".mlir": "stablehlo",
    ".npy": "npy",
    ".npz": "npz",
    ".onnx": "onnx",
    ".safetensors": "safetensors",
    ".tvmb": "executable",
}


def keep(target, content):
    if len(content) <= LARGEST_SEED:
        folder = Path(os.environ["TVMB_SEEDS"], target)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / hashlib.sha1(content).hexdigest()).write_bytes(content)


def keep_files(folder):
    for path in folder.rglob("*"):
        target = TARGET_OF_SUFFIX.get(path.suffix)
        if target and os.path.isfile(path) and path.stat().st_size <= LARGEST_SEED:  # noqa: PTH113
            keep(target, path.read_bytes())


def target_of_model(content):
    if content.lstrip().startswith(b"{"):
        return "json"
    return "stablehlo" if b"func.func" in content else "onnx"


@pytest.fixture(autouse=True, scope="session")
def keep_models():
    from tvmb import _core

    read, compile_module = _core.module_read, _core.module_compile

    def reading(source, is_path, *options):
        module = read(source, is_path, *options)
        if not is_path:
            keep(target_of_model(bytes(source)), bytes(source))
        return module

    def compiling(module, *options):
        executable = compile_module(module, *options)
        with tempfile.TemporaryDirectory() as folder:
            compiled = Path(folder, "seed.tvmb")
            _core.executable_save(executable, bytes(compiled))
            if compiled.stat().st_size <= LARGEST_SEED:
                _core.module_save(module, bytes(compiled.with_suffix(".json")))
            keep_files(Path(folder))
        return executable

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_core, "module_read", reading)
        patch.setattr(_core, "module_compile", compiling)
        yield


@pytest.fixture(autouse=True)
def keep_temporary_files(request):
    folder = request.getfixturevalue("tmp_path") if "tmp_path" in request.fixturenames else None
    yield
    if folder:
        keep_files(folder)
