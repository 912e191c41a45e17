import pytest

from tests.codegen.c_family.building import build_driver


@pytest.fixture(scope="session")
def driver(tmp_path_factory):
    return build_driver(tmp_path_factory.mktemp("driver"))
