import numpy as np
import pytest
from skimage import data

from vble_rt import Restorer
from vble_rt.backends import Backend, driver


@pytest.fixture(scope="session")
def restorer():
    return Restorer()


@pytest.fixture(scope="session")
def photo():
    """A small 8-bit colour photograph with odd sides."""
    return np.ascontiguousarray(data.astronaut()[60:182:2, 150:300:2])


@pytest.fixture
def rng():
    return np.random.default_rng(1234)


@pytest.fixture
def graphs(monkeypatch):
    """The outputs of each graph that gets compiled."""
    compiled, compile_graph = [], Backend.compile

    def recording(self, outputs, **options):
        compiled.append(outputs)
        return compile_graph(self, outputs, **options)

    monkeypatch.setattr(Backend, "compile", recording)
    return compiled


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not driver.gpu_names():
        pytest.skip("no NVIDIA GPU")
