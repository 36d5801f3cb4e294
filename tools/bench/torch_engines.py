"""A model of transformers in PyTorch: eager, or through a backend of torch.compile."""

import os
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from engines import Call, Feed


class _Compiled:
    def __init__(self, call: Call) -> None:
        self.call = call

    def __call__(self, feed: Feed) -> list[NDArray[Any]]:
        return self.call(feed)

    def own_share(self, first_call: float) -> float:
        """All but Dynamo's own tracing and guards, so the run and any work put off until it too."""
        from torch._dynamo.utils import compilation_time_metrics as spent

        dynamo = sum(spent["_compile.compile_inner"]) - sum(spent["OutputGraph.call_user_compiler"])
        return first_call - dynamo


def open_torch(repository: str, backend: str, folder: Path, threads: int) -> Call:
    for cache in ("TORCHINDUCTOR_CACHE_DIR", "TVMB_CACHE_DIR"):  # so that the first call is cold
        os.environ[cache] = str(folder / backend / cache)
    import torch

    import networks
    import tvmb.torch  # noqa: F401  (registers the backend of a build that is not installed)

    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    model = networks.pretrained("AutoModel", repository).eval()
    if backend != "eager":
        options: dict[str, Any] | None = {"strict": True} if backend == "tvmb" else None
        model = torch.compile(model, backend=backend, options=options)

    def call(feed: Feed) -> list[NDArray[Any]]:
        inputs = {name: torch.from_numpy(array) for name, array in feed.items()}
        return [output.numpy() for output in model(**inputs).values()]

    return call if backend == "eager" else _Compiled(call)
