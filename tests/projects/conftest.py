import pytest

from tests.projects.helpers import SHOP, write_tree


@pytest.fixture
def shop(tmp_path):
    return write_tree(tmp_path / "store", SHOP)
