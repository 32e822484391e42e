import pytest
from gpu_host import mps_daemon
from matrix import cpu_testbed, gpu_testbed


@pytest.fixture(scope="session")
def mps():
    with mps_daemon() as variables:
        yield variables


@pytest.fixture
def gpu(mps):
    return gpu_testbed(mps)


@pytest.fixture(params=["cpu", "gpu"])
def testbed(request):
    return cpu_testbed() if request.param == "cpu" else request.getfixturevalue("gpu")
