import unittest

from shop.cart import get_total
from shop.tax import add_tax


class ShopTest(unittest.TestCase):
    def test_total(self):
        assert get_total([(250, 2), (100, 3)]) == 800

    def test_tax(self):
        assert add_tax(800) == 960
