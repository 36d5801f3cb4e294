"""The lowerings. Importing this fills the table."""

from tvmb.torch._aten import scalars as scalars
