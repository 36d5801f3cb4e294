"""Seeds each test by its name, so that its random case is the same when it runs alone."""

import numpy as np
import pytest
from structured_check import generator


@pytest.fixture(autouse=True)
def seed(request):
    generator.bit_generator.state = np.random.PCG64(list(request.node.name.encode())).state
