import numpy as np
import pytest

from spoor_kernels.linking.matching import choose_links, link_chances


def test_links_that_share_an_item_compete_for_it():
    # The matchings of 0-2, 1-2 and 1-3 weigh 1 (none), 6, 2, 3 and 6 * 3 (0-2 with 1-3): 30 in all.
    earlier, later, odds = np.array([0, 1, 1]), np.array([2, 2, 3]), np.array([6.0, 2, 3])
    chances = link_chances(earlier, later, odds, np.ones(3), 4, 10)
    assert chances == pytest.approx([24 / 30, 2 / 30, 21 / 30])
    assert choose_links(earlier, later, chances, np.argsort(-chances), 4).tolist() == [-1, -1, 0, 1]
