import numpy as np
import pytest
from scipy.stats import chisquare

from gpuforest.core import keys

NODE_KEYS = keys.tree_keys(3, 0, 20_000)[:, None]


def orders_of(node_keys, n_features, n_looks):
    table = keys.feature_orders(n_features)
    cells = keys.order_cell(node_keys, np.arange(n_looks), len(table), n_features)
    return keys.rotate_feature(node_keys, table.ravel()[cells], n_features)


def test_key_zero_gives_the_published_splitmix64_stream():
    found = keys.derive(np.zeros(3, dtype=np.int64), np.arange(3)).view(np.uint64)
    assert found.tolist() == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]


@pytest.mark.parametrize("n_features", [1, 2, 7, 28, 5000])
def test_a_node_looks_at_every_feature_once(n_features):
    orders = np.sort(orders_of(NODE_KEYS[:20], n_features, n_features), axis=1)
    assert (orders == np.arange(n_features)).all()


def test_every_pair_of_features_comes_first_about_equally_often():
    first, second = orders_of(NODE_KEYS, 10, 2).T
    assert chisquare(np.bincount(first)).pvalue > 0.001
    pairs = np.bincount(10 * first + second, minlength=100).reshape(10, 10)[~np.eye(10, dtype=bool)]
    assert 0.7 * pairs.mean() < pairs.min() <= pairs.max() < 1.3 * pairs.mean()


def test_integer_draws_are_even():
    assert chisquare(np.bincount(keys.below(NODE_KEYS[:, 0], 13), minlength=13)).pvalue > 0.001
