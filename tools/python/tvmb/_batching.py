"""Answering separate requests with few invokes, each as if it had been alone."""

import re
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tvmb._convert import to_input
from tvmb._error import Error
from tvmb._executable import Executable, Parameter, VirtualMachine

Arrays: TypeAlias = dict[str, NDArray[Any]]
Preprocess: TypeAlias = Callable[[Any], Mapping[str, Any]]
Postprocess: TypeAlias = Callable[[Arrays, Mapping[str, Any]], Any]


def _is_batched(parameter: Parameter) -> bool:
    return bool(parameter.shape) and isinstance(parameter.shape[0], str)


def _example_shape(parameter: Parameter) -> tuple[int | str, ...]:
    return parameter.shape[1:] if _is_batched(parameter) else parameter.shape


def _lengths(parameter: Parameter) -> set[str]:
    """The sizes that can differ from one example to the next."""
    return {size for size in _example_shape(parameter) if isinstance(size, str)}


def _mentions(formula: str, symbol: str) -> bool:
    return re.search(rf"(?<!\w){re.escape(symbol)}(?!\w)", formula) is not None


@dataclass
class _Example:
    """One request's inputs, without the batch axis, and the values that they give to symbols."""

    position: int
    given: Mapping[str, Any]
    arrays: Arrays
    sizes: dict[str, int]


class Layout:
    """How the examples of a function are stacked and its outputs taken apart.

    An input whose first axis is not fixed is stacked along it. Any other is passed whole, so only
    examples that agree on it share an invoke.
    """

    def __init__(self, executable: Executable, function: str, pad: Mapping[str, object]) -> None:
        functions = executable.functions
        if function not in functions:
            message = f'unknown function "{function}"; the functions are {list(functions)}'
            raise Error(message, "not_found")
        self.function = function
        self.inputs = {each.name: each for each in functions[function].inputs}
        self.outputs = functions[function].outputs
        self._check_batching()
        self._can_share = all(map(self._follows_batch, self.outputs))
        self._fills = {name: self._fill(name, value) for name, value in pad.items()}
        self._padded = {symbol for name in pad for symbol in _lengths(self.inputs[name])}
        self._check_padding()

    def _check_batching(self) -> None:
        inputs = self.inputs.values()
        if not any(map(_is_batched, inputs)):
            raise Error(f'"{self.function}" has no input whose first axis is free to be the batch')
        for each in inputs:
            if each.mutated:
                raise Error(f'input "{each.name}" is written to, so requests would meet in it')
        lengths = {symbol for each in inputs for symbol in _lengths(each)}
        for each in (*filter(_is_batched, inputs), *self.outputs):
            if not _is_batched(each) or each.shape[0] in lengths:
                raise Error(f"the first axis of {each} is not a batch of separate examples")

    def _follows_batch(self, output: Parameter) -> bool:
        """Rows that the data counts could equal the examples in number, and yet not be one each."""
        batches = (each.shape[0] for each in self.inputs.values() if _is_batched(each))
        return any(_mentions(str(output.shape[0]), str(batch)) for batch in batches)

    def _fill(self, name: str, value: object) -> NDArray[Any]:
        if name not in self.inputs or not _is_batched(self.inputs[name]):
            raise Error(f'cannot pad "{name}", which is not an input with a batch axis')
        fill = to_input(value, name, self.inputs[name].dtype, ())
        if fill.ndim:
            raise Error(f'pad takes one number for "{name}"')
        return fill

    def _check_padding(self) -> None:
        for each in self.inputs.values():
            if each.name not in self._fills and _lengths(each) & self._padded:
                raise Error(f"pad needs a value for {each} too")
        for each in self.outputs:
            for formula in _lengths(each) - self._padded:
                if any(_mentions(formula, symbol) for symbol in self._padded):
                    raise Error(f"cannot pad, since it is unknown where padding begins in {each}")

    def example(self, position: int, given: Mapping[str, Any]) -> _Example:
        """Checks the sizes here, since padding would hide that two of them disagree."""
        example = _Example(position, given, {}, {})
        for name, parameter in self.inputs.items():
            if given.get(name) is None:
                continue
            wanted = _example_shape(parameter)
            fixed = tuple(size if isinstance(size, int) else -1 for size in wanted)
            array = example.arrays[name] = to_input(given[name], name, parameter.dtype, fixed)
            expected = [
                example.sizes.setdefault(size, found) if isinstance(size, str) else size
                for size, found in zip(wanted, array.shape, strict=False)
            ]
            if array.ndim != len(wanted) or list(array.shape) != expected:
                shape = ", ".join(map(str, expected if array.ndim == len(wanted) else wanted))
                found = list(array.shape)
                raise Error(f'input "{name}": expected one example of shape [{shape}], got {found}')
        return example

    def group_of(self, example: _Example) -> Hashable:
        """Is equal for examples that can share an invoke."""
        if not self._can_share:
            return example.position
        sizes = tuple(item for item in example.sizes.items() if item[0] not in self._padded)
        whole = tuple(
            (name, None if _is_batched(self.inputs[name]) else array.tobytes())
            for name, array in example.arrays.items()
        )
        return sizes, whole

    def stack(self, name: str, examples: Sequence[_Example]) -> NDArray[Any] | None:
        if name not in examples[0].arrays:
            return None
        arrays = [example.arrays[name] for example in examples]
        if not _is_batched(self.inputs[name]):
            return arrays[0]
        if name not in self._fills:
            return np.stack(arrays)
        largest = map(max, zip(*(array.shape for array in arrays), strict=True))
        batch = np.full((len(arrays), *largest), self._fills[name])
        for index, array in enumerate(arrays):
            corner = tuple(slice(size) for size in array.shape)
            batch[index, ...][corner] = array
        return batch

    def unstack(
        self, output: Parameter, batch: NDArray[Any], examples: Sequence[_Example]
    ) -> list[NDArray[Any]]:
        """Each example's part of an output, cut back to its own lengths."""
        if len(batch) != len(examples):
            message = f'output "{output.name}" has {len(batch)} rows for {len(examples)} examples'
            raise Error(message, "unsupported")
        cuts = [str(size) if size in self._padded else "" for size in _example_shape(output)]
        return [
            batch[(index, *(slice(example.sizes.get(cut)) for cut in cuts), ...)]
            for index, example in enumerate(examples)
        ]


@dataclass(frozen=True)
class Recipe:
    """What a `Batcher` does. It holds no weights, and so is cheap to send to a worker."""

    layout: Layout
    preprocess: Preprocess | None
    postprocess: Postprocess | None
    max_batch_size: int

    def __post_init__(self) -> None:
        if self.max_batch_size < 1:
            raise Error(f"max_batch_size is {self.max_batch_size}, but must be at least 1")


def _failure(step: str, cause: Exception, code: str) -> Error:
    error = Error(f"{step} raised {type(cause).__name__}: {cause}", code)
    error.__cause__ = cause
    return error


class Batcher:
    """Serves a recipe on one machine, to any thread."""

    def __init__(self, machine: VirtualMachine, recipe: Recipe) -> None:
        self._machine = machine
        self._recipe = recipe
        self._lock = threading.Lock()

    def answer(self, requests: Sequence[Any]) -> list[Any]:
        """A result for each request, or the `Error` that it alone has met."""
        answers: list[Any] = [None] * len(requests)
        groups: defaultdict[Hashable, list[_Example]] = defaultdict(list)
        for position, request in enumerate(requests):
            try:
                example = self._recipe.layout.example(position, self._preprocess(request))
            except Error as error:
                answers[position] = error
            except Exception as cause:  # from a value's own __array__, for instance
                answers[position] = _failure("reading the inputs", cause, "invalid_argument")
            else:
                groups[self._recipe.layout.group_of(example)].append(example)
        limit = self._recipe.max_batch_size
        for group in groups.values():
            group.sort(key=lambda example: tuple(example.sizes.values()))  # to pad little
            for start in range(0, len(group), limit):
                self._answer_together(group[start : start + limit], answers)
        return answers

    def _answer_together(self, examples: Sequence[_Example], answers: list[Any]) -> None:
        """A batch that fails is halved until its bad examples stand alone."""
        try:
            results = self._invoke(examples)
        except (Error, MemoryError) as error:
            if half := len(examples) // 2:
                self._answer_together(examples[:half], answers)
                self._answer_together(examples[half:], answers)
            else:
                failure = error if isinstance(error, Error) else Error(str(error), "out_of_memory")
                answers[examples[0].position] = failure
            return
        for example, outputs in zip(examples, results, strict=True):
            answers[example.position] = self._postprocess(outputs, example.given)

    def _invoke(self, examples: Sequence[_Example]) -> list[Arrays]:
        layout, machine = self._recipe.layout, self._machine
        inputs = {name: layout.stack(name, examples) for name in layout.inputs}
        with self._lock:
            machine.set_input(layout.function, **inputs)
            machine.invoke(layout.function)
            batches = [machine.get_output(layout.function, each.name) for each in layout.outputs]
        results: list[Arrays] = [{} for _ in examples]
        for output, batch in zip(layout.outputs, batches, strict=True):
            parts = layout.unstack(output, batch.numpy(), examples)
            for result, part in zip(results, parts, strict=True):
                result[output.name] = part
        return results

    def _preprocess(self, request: Any) -> Mapping[str, Any]:
        try:
            given = self._recipe.preprocess(request) if self._recipe.preprocess else request
        except Error:
            raise
        except Exception as cause:
            raise _failure("preprocess", cause, "invalid_argument") from cause
        if not isinstance(given, Mapping):
            raise Error(f"expected a dict of inputs by name, got {type(given).__name__}")
        return given

    def _postprocess(self, outputs: Arrays, given: Mapping[str, Any]) -> Any:
        try:
            return self._recipe.postprocess(outputs, given) if self._recipe.postprocess else outputs
        except Error as error:
            return error
        except Exception as cause:
            return _failure("postprocess", cause, "internal")
