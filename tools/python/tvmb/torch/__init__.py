"""The PyTorch front end. Importing this imports torch."""

from tvmb.torch._exported import from_exported

__all__ = ["from_exported"]
