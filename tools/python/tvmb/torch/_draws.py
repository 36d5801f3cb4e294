"""Random operators under torch.compile, where PyTorch's own generator draws the numbers.

A draw needs only sizes, so it can run before the VM does. Operators whose distribution depends on a
tensor are first rewritten as a draw and arithmetic, in the way that eager PyTorch computes them.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch._ops import OpOverload

from tvmb.torch._aten.random import BAD_WEIGHTS
from tvmb.torch._decompositions import basic_decompositions

aten, prims = torch.ops.aten, torch.ops.prims

# If these take a tensor, it is the first argument, and its elements are not read.
DRAWS = frozenset(
    (
        *(aten.rand.default, aten.randn.default, aten.randint.default, aten.randint.low),
        *(aten.rand_like.default, aten.randn_like.default, aten.randperm.default),
        *(aten.randint_like.default, aten.randint_like.low_dtype),
        *(aten.random.default, aten.random.to, getattr(aten.random, "from")),
        *(aten.bernoulli.p, aten.uniform.default, aten.exponential.default),
        *(aten.normal.float_float, aten.normal_functional.default, aten.log_normal.default),
        *(aten.cauchy.default, aten.geometric.default, prims.normal.default, prims.uniform.default),
    )
)

# What runs for a draw. PyTorch's dropouts fill a tensor in its order in memory, which the
# functional form of that operator forgets.
EAGER_DRAWS = {aten.bernoulli.p: aten.bernoulli_.float}


def is_random(target: object) -> bool:
    """Attention and recurrent layers carry the tag too, but their dropout is traced apart."""
    return (
        isinstance(target, OpOverload)
        and torch.Tag.nondeterministic_seeded in target.tags
        and not any(formal.name.startswith("dropout") for formal in target._schema.arguments)
    )


def _dropout(x: Tensor, chance: float, train: bool | None) -> tuple[Tensor, Tensor]:
    if train is False:
        return x.clone(), torch.ones_like(x, dtype=torch.bool)
    kept = aten.bernoulli.p(x, 1 - chance)
    return x * (kept / (1 - chance) if chance < 1 else kept), kept != 0


def _bernoulli(x: Tensor, chance: Tensor | None = None, *, generator: object = None) -> Any:
    if generator is not None:
        return NotImplemented
    chance = x if chance is None else chance
    dtype = torch.promote_types(chance.dtype, torch.float32)
    return (torch.rand(x.shape, dtype=dtype, device=x.device) < chance).to(x.dtype)


def _multinomial(
    weights: Tensor, count: int, replacement: bool = False, *, generator: object = None
) -> Any:
    if generator is not None or (replacement and count != 1):
        return NotImplemented
    valid = ((weights >= 0) & weights.isfinite()).all() & (weights.sum(-1) > 0).all()
    aten._assert_async.msg(valid, BAD_WEIGHTS)
    return (weights / aten.exponential.default(weights)).topk(count).indices


def decompositions_to_draws() -> dict[Any, Callable[..., Any]]:
    """All of `basic_decompositions`, but with random operators ending as draws."""
    normals = (aten.normal.Tensor_Tensor, aten.normal.Tensor_float, aten.normal.float_Tensor)
    return {
        **{key: rule for key, rule in basic_decompositions().items() if key not in DRAWS},
        **{normal: decomposition_table[normal] for normal in normals},
        aten.native_dropout.default: _dropout,
        aten.bernoulli.default: _bernoulli,
        aten.bernoulli.Tensor: _bernoulli,
        aten.multinomial.default: _multinomial,
    }
