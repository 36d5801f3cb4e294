"""The lowerings. Importing this fills the table."""

from tvmb.torch._aten import arithmetic as arithmetic
from tvmb.torch._aten import attention as attention
from tvmb.torch._aten import comparisons as comparisons
from tvmb.torch._aten import convolution as convolution
from tvmb.torch._aten import creation as creation
from tvmb.torch._aten import functions as functions
from tvmb.torch._aten import gathering as gathering
from tvmb.torch._aten import indexing as indexing
from tvmb.torch._aten import joining as joining
from tvmb.torch._aten import normalization as normalization
from tvmb.torch._aten import pooling as pooling
from tvmb.torch._aten import products as products
from tvmb.torch._aten import random as random
from tvmb.torch._aten import reductions as reductions
from tvmb.torch._aten import scalars as scalars
from tvmb.torch._aten import slices as slices
from tvmb.torch._aten import sorting as sorting
from tvmb.torch._aten import special as special
from tvmb.torch._aten import views as views
from tvmb.torch._aten import windows as windows
