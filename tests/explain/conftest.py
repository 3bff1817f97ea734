import pytest

from tests.support import toy_library


@pytest.fixture(autouse=True)
def library(index):
    """Serve four releases of a toy "transformers" from a local index, and return that index."""
    toy_library.publish(index)
    return index
