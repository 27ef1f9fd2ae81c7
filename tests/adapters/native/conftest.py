import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(autouse=True, scope="module")
def _limit_blas_threads():
    """Use one thread, as workers do: under load, more threads slow these small fits greatly."""
    with threadpool_limits(1):
        yield
