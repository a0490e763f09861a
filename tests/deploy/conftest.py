import contextlib

import pytest

from .cluster import Release, start_cluster


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with start_cluster(tmp_path_factory.mktemp("cluster")) as env:
        yield env


@pytest.fixture(scope="session")
def default_release(cluster):
    """The chart with only an image set, for tests that do not change it."""
    return Release(cluster).install()


@pytest.fixture
def release(cluster):
    """Not installed yet."""
    return Release(cluster)


@pytest.fixture
def stack():
    """What is entered here lasts until the test ends."""
    with contextlib.ExitStack() as entered:
        yield entered
