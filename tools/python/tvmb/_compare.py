"""Running a model beside the framework that it comes from, to find where the two part."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from tvmb._compile import is_from_torch, load_archive
from tvmb._differences import Pair, Subject, difference
from tvmb._error import Error, escaped


@dataclass(frozen=True)
class Comparison:
    """What `compare` found. It is true if all outputs agree, and `str` tells the rest.

    `output` names the first output that differs, and `node` the first source node that does.
    """

    message: str
    output: str | None = None
    node: str | None = None

    def __bool__(self) -> bool:
        return self.output is None

    def __str__(self) -> str:
        return self.message


def _subject(
    model: object, inputs: object, kwargs: Mapping[str, Any] | None, shapes: object, opt_level: int
) -> Subject:
    named = {**(inputs if isinstance(inputs, Mapping) else {}), **(kwargs or {})}
    if isinstance(inputs, Mapping):
        inputs = ()
    positional = tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,)
    model = load_archive(model)
    if is_from_torch(model):
        from tvmb.torch._subject import TorchSubject

        return TorchSubject(model, positional, named, shapes, opt_level)
    if shapes is not None:
        raise TypeError("only a PyTorch model takes dynamic_shapes")
    try:
        from tvmb._onnx_subject import OnnxSubject
    except ImportError as error:
        raise Error(f"comparing an ONNX model needs {error.name}", "unsupported") from None
    return OnnxSubject(model, positional, named, opt_level)


def compare(
    model: object,
    inputs: object = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    dynamic_shapes: object = None,
    rtol: float = 1e-4,
    atol: float = 1e-5,
    opt_level: int = 2,
) -> Comparison:
    """Runs a PyTorch model in PyTorch, or an ONNX model in ONNX Runtime, and in tvmb.

    `inputs` is one input, a sequence of them, or a dict by name. Floats agree within `atol`, plus
    `rtol` of the tensor's largest element and of their own size. If an output differs, the model is
    compiled again to return the value of every node.
    """
    subject = _subject(model, inputs, kwargs, dynamic_shapes, opt_level)

    def first_wrong(pairs: Iterable[Pair]) -> tuple[str, str] | None:
        for pair in pairs:
            if found := difference(pair, subject.reference, rtol, atol):
                return pair.name, f"{escaped(pair.label)} differs: {found}"
        return None

    wrong_output = first_wrong(subject.outputs())
    if not wrong_output:
        return Comparison(f"every output agrees with {subject.reference}")
    output, effect = wrong_output
    wrong_node = first_wrong(subject.nodes())
    if not wrong_node:
        return Comparison(f"{effect}\nNo single node was found to differ.", output)
    node, cause = wrong_node
    return Comparison(f"{cause}\nIt is the first node that does. Then {effect}", output, node)
