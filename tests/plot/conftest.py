import pytest
from matplotlib import pyplot


@pytest.fixture(autouse=True)
def _figures_are_closed():
    pyplot.close("all")
    yield
    pyplot.close("all")
