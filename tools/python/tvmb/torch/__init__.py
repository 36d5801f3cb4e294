"""The PyTorch front end. Importing this imports torch."""

from tvmb.torch._exported import from_exported
from tvmb.torch._fx import from_fx

__all__ = ["from_exported", "from_fx"]
