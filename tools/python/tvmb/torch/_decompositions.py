"""PyTorch's own decompositions, for the operators that the table of lowerings lacks."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch._decomp import decomposition_table

from tvmb.torch import _aten as _aten  # fills the table
from tvmb.torch._strides import STRIDED_DECOMPOSITIONS
from tvmb.torch._table import is_lowered

# PyTorch decomposes these into primitives that have no lowering either. Left whole, they are
# refused under a name that the user knows.
_DEAD_ENDS = (
    *("frexp", "nextafter", "gcd", "lcm", "igamma", "igammac", "i0"),
    *("special_i0e", "special_i1", "special_i1e", "special_zeta", "special_ndtri"),
    *("special_bessel_j0", "special_bessel_j1", "special_spherical_bessel_j0"),
)


@cache
def _decompositions(*, composite: bool) -> dict[Any, Callable[..., Any]]:
    known: dict[Any, Any] = dict(decomposition_table)
    if composite:
        known |= torch.export.default_decompositions().materialize()
    known |= STRIDED_DECOMPOSITIONS
    return {
        operator: decomposition
        for operator, decomposition in known.items()
        if str(operator).startswith("aten.")
        and not is_lowered(operator)
        and operator.overloadpacket.__name__ not in _DEAD_ENDS
        and not operator._schema.is_mutable
    }


def decompositions() -> dict[Any, Callable[..., Any]]:
    """A new dict, since PyTorch changes the one that it is given."""
    return dict(_decompositions(composite=True))


def basic_decompositions() -> dict[Any, Callable[..., Any]]:
    """For a trace that takes composite operators apart by itself. Listing those is slow."""
    return dict(_decompositions(composite=False))
