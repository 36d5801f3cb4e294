"""Models on a Ray cluster: a predictor for Ray Data, and a deployment for Ray Serve.

>>> dataset.map_batches(tvmb.ray.predictor("model.tvmb"), batch_size=256, num_cpus=2)
>>> serve.run(tvmb.ray.deployment("model.tvmb").options(num_replicas=2).bind())
"""

import asyncio
import contextlib
import functools
import inspect
import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from tvmb._batching import Batcher, Layout, Postprocess, Preprocess, Recipe
from tvmb._error import Error
from tvmb._executable import Executable, VirtualMachine, load, load_unchanged
from tvmb._paths import Path

try:
    import ray
except ModuleNotFoundError as missing:
    raise ModuleNotFoundError(
        "tvmb.ray needs Ray: pip install 'tvmb[ray]'", name="ray"
    ) from missing

if TYPE_CHECKING:
    from ray.serve import Deployment

__all__ = ["deployment", "predictor"]


class _Parcel:
    """What a worker needs in order to make its batcher.

    The worker maps the executable's file if its node has that very file, and otherwise the node's
    one copy in Ray's object store. The file comes first since it outlives the driver.
    """

    def __init__(self, executable: Executable, recipe: Recipe, options: dict[str, Any]) -> None:
        inspect.signature(VirtualMachine).bind(executable, **options)  # or each worker would fail
        self._origin = executable._origin
        self._stored = ray.put(Executable(executable._handle))
        self._recipe = recipe
        self._options = options

    def _executable(self) -> Executable:
        if self._origin:
            with contextlib.suppress(Error):
                return load_unchanged(*self._origin)
        return ray.get(self._stored)

    def open(self) -> Batcher:
        granted = ray.get_runtime_context().get_assigned_resources().get("CPU", 0)
        options: dict[str, Any] = {"threads": max(1, int(granted))} | self._options
        return Batcher(VirtualMachine(self._executable(), **options), self._recipe)


def _executable_of(model: Executable | Path) -> Executable:
    return model if isinstance(model, Executable) else load(model)


def predictor(
    model: Executable | Path,
    function: str = "main",
    *,
    preprocess: Preprocess | None = None,
    postprocess: Postprocess | None = None,
    pad: Mapping[str, object] | None = None,
    max_batch_size: int = 32,
    **options: Any,
) -> type:
    """A class for `Dataset.map_batches`, which adds each row's outputs to it as columns.

    `preprocess(row)` gives a dict that has one example of each input, and `postprocess(outputs,
    inputs)` the new columns. Rows share an invoke only if their shapes are equal, unless `pad` has
    a value to lengthen those inputs with. The `options` are a `VirtualMachine`'s.
    """
    executable = _executable_of(model)
    layout = Layout(executable, function, pad or {})
    parcel = _Parcel(executable, Recipe(layout, preprocess, postprocess, max_batch_size), options)

    class Predictor:
        def __init__(self) -> None:
            self._batcher = parcel.open()

        def __call__(self, batch: Mapping[str, Any]) -> dict[str, Any]:
            rows = [dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True)]
            return {**batch, **_columns(self._batcher.answer(rows))}

    return Predictor


def _columns(answers: list[Any]) -> dict[str, list[Any]]:
    for answer in answers:
        if isinstance(answer, Error):
            raise answer
        if not isinstance(answer, Mapping) or answer.keys() != answers[0].keys():
            raise Error("postprocess must give a dict with the same columns for every row")
    names = answers[0] if answers else ()
    return {name: [_cell(answer[name]) for answer in answers] for name in names}


def _cell(value: object) -> object:
    """Ray stores a number as a number, but an array with no axes as a tensor."""
    return value[()] if isinstance(value, np.ndarray) else value


def deployment(
    model: Executable | Path,
    function: str = "main",
    *,
    preprocess: Preprocess | None = None,
    postprocess: Postprocess | None = None,
    pad: Mapping[str, object] | None = None,
    max_batch_size: int = 32,
    batch_wait_timeout_s: float = 0.002,
    **options: Any,
) -> "Deployment":
    """A Serve deployment that batches the requests that arrive together, as `predictor` does rows.

    A request is JSON over HTTP, or any value through a handle. A bad one fails alone.
    """
    from ray import serve
    from starlette.requests import Request

    executable = _executable_of(model)
    layout = Layout(executable, function, pad or {})
    preprocess = preprocess or functools.partial(_only_inputs, list(layout.inputs))
    parcel = _Parcel(executable, Recipe(layout, preprocess, postprocess, max_batch_size), options)

    class Model:
        def __init__(self) -> None:
            self._batcher = parcel.open()

        @serve.batch(max_batch_size=max_batch_size, batch_wait_timeout_s=batch_wait_timeout_s)
        async def _answer(self, requests: list[Any]) -> list[Any]:
            return await asyncio.to_thread(self._batcher.answer, requests)

        async def __call__(self, request: Any) -> Any:
            if not isinstance(request, Request):
                answer = await self._answer(request)
                if isinstance(answer, Error):
                    raise answer
                return answer
            try:
                body = await request.json()
            except (ValueError, RecursionError) as error:
                return _response(Error(f"the body is not JSON: {error}"))
            return _response(await self._answer(body))

    # Room for one batch to gather while another runs.
    made: Deployment = serve.deployment(max_ongoing_requests=2 * max_batch_size)(Model)
    return made


def _only_inputs(names: list[str], request: Any) -> Any:
    """A mistyped name would otherwise leave an input at its default."""
    for key in request if isinstance(request, Mapping) else ():
        if key not in names:
            raise Error(f'there is no input "{key}"; the inputs are {names}')
    return request


def _response(answer: object) -> object:
    from starlette.responses import Response

    status = 200
    if isinstance(answer, Error):
        status = 400 if answer.code in ("invalid_argument", "invalid_state") else 500
        answer = {"error": str(answer), "code": answer.code}
    return Response(_strict_json(answer), status, media_type="application/json")


def _strict_json(value: object) -> str:
    """JSON has no NaN or infinity, so they become strings, as in a graph's constants."""
    text = json.dumps(value, default=_plain)
    if "NaN" not in text and "Infinity" not in text:
        return text
    return json.dumps(json.loads(text, parse_constant=lambda word: str(float(word))))


def _plain(value: object) -> object:
    if not isinstance(value, np.ndarray | np.generic):
        raise TypeError(f"JSON cannot hold a {type(value).__name__}")
    return value.tolist()
