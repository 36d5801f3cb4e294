"""`tvmb.compile`: choosing the front end for a model, without importing any framework that the
caller has not."""

import os
import pathlib
import sys
import zipfile
from collections.abc import Mapping
from typing import Any, Unpack

from tvmb._error import Error
from tvmb._executable import Executable
from tvmb._module import Module, combine, read_any
from tvmb._passes import PassOptions
from tvmb._paths import Path
from tvmb._stablehlo import from_stablehlo, is_stablehlo, refuse_unlowered
from tvmb._tuning import TuningRecords, records_for


def _archived_names(path: pathlib.Path) -> set[str]:
    """The names of the files in a zip archive. Whatever is wrong with anything else, a front end
    will say."""
    try:
        if not path.is_file():  # opening a pipe could wait for ever
            return set()
        with zipfile.ZipFile(path) as archive:
            return {pathlib.PurePosixPath(name).name for name in archive.namelist()}
    except (OSError, ValueError, zipfile.BadZipFile):
        return set()


def load_archive(model: object) -> object:
    """The PyTorch object in a .pt2 or TorchScript file. Any other model stays as it is.

    PyTorch unpickles the file, which one that passes for ONNX must not cause. So its name decides.
    """
    if not isinstance(model, str | os.PathLike):
        return model
    path = pathlib.Path(os.fsdecode(model))
    names = _archived_names(path) if path.suffix.lower() in (".pt", ".pt2") else set()
    scripted = "constants.pkl" in names
    if not scripted and not names & {"archive_format", "serialized_exported_program.json"}:
        return model
    try:
        import torch
    except ImportError:
        raise Error("this is a PyTorch archive; install torch to read it", "unsupported") from None
    try:
        with path.open("rb") as file:
            return torch.jit.load(file, "cpu") if scripted else torch.export.load(file)
    except Exception as error:
        raise Error(f"PyTorch cannot load this archive: {error}", "invalid_model") from error


def is_from_torch(model: object) -> bool:
    """A plain function counts, once torch has been imported."""
    torch = sys.modules.get("torch")
    if torch is None or type(model).__module__.startswith("jax"):
        return False
    return callable(model) or isinstance(model, torch.export.ExportedProgram)


def _module_of(
    model: Any, args: object, kwargs: Mapping[str, Any] | None, dynamic_shapes: object
) -> Module:
    model = load_archive(model)
    refuse_unlowered(model)
    if is_from_torch(model):
        from tvmb.torch._modules import from_torch

        return from_torch(model, args, kwargs, dynamic_shapes)
    if any(option is not None for option in (args, kwargs, dynamic_shapes)):
        raise TypeError(
            f"a {type(model).__name__} takes no example inputs or dynamic_shapes; "
            "opt_level goes by keyword"
        )
    if isinstance(model, Mapping):
        return combine({name: _function_of(name, part) for name, part in model.items()})
    if is_stablehlo(model):
        return from_stablehlo(model)
    return model if isinstance(model, Module) else read_any(model)


def _function_of(name: object, model: object) -> Module:
    if not isinstance(name, str) or not name:
        raise TypeError(f"a dict of models needs a function's name for each, not {name!r}")
    try:
        return _module_of(model, None, None, None)
    except Error as error:
        raise Error(f'model "{name}": {error}', error.code) from None
    except TypeError as error:
        raise TypeError(f'model "{name}": {error}') from None


def compile(
    model: object,
    args: object = None,
    kwargs: Mapping[str, Any] | None = None,
    *,
    example_inputs: object = None,
    dynamic_shapes: object = None,
    opt_level: int = 2,
    tuning: TuningRecords | Path | None = None,
    **options: Unpack[PassOptions],
) -> Executable:
    """Compiles a `Module`, or a model in any form that a front end reads.

    A dict of them gives one executable with a function for each key, and equal weights only once.

    A PyTorch module or function is exported with the examples `args` and `kwargs`, and with
    `dynamic_shapes`. `example_inputs` is TorchScript's name for `args`.

    `opt_level` 0 does only what code generation needs, 1 folds, simplifies and packs, and 2 fuses.
    `weights` stores them narrow: as "f16", "bf16", "int8" or "int4".
    `passes` runs just those, and `disabled_passes` leaves some out. `after_pass(name, text)` sees
    each graph, and `may_combine(products)` can veto a group of products. The result carries
    `tuning`.

    While an executable is alive, compiling an equal module with the same options returns it again.
    """
    if args is not None and example_inputs is not None:
        raise TypeError("give args or example_inputs, not both")
    for name in options.keys() & {"shapes", "bind", "outputs"}:
        raise TypeError(f"give {name} to a front end, such as tvmb.from_onnx, and compile that")
    examples = example_inputs if args is None else args
    return _module_of(model, examples, kwargs, dynamic_shapes)._compile(
        opt_level, options, records_for(tuning)
    )
