import functools

import pytest
from log_samples import read_log


@pytest.fixture
def read(tmp_path):
    return functools.partial(read_log, tmp_path / "log")
