"""The embedding is the one-hot code of the leaves that a row reaches."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.datasets import make_circles
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from estimators.samples import assert_same_trees, small, table
from gpuforest import RandomTreesEmbedding


def test_every_row_has_one_leaf_a_tree_and_every_leaf_a_training_row(device):
    X, unseen = table()[0], 5 * table(seed=1)[0]
    model = RandomTreesEmbedding(20, random_state=0, device=device)
    codes = model.fit_transform(X).toarray()
    assert codes.shape[1] == sum(tree.get_n_leaves() for tree in model.estimators_) <= 20 * 2**5
    assert codes.any(axis=0).all()
    assert_array_equal(model.transform(unseen).toarray().sum(axis=1), 20)
    leaves = model.apply(X)
    assert_array_equal(codes @ codes.T, np.sum(leaves[:, None] == leaves, axis=2))


def test_dense_output_names_and_the_encoder_agree_with_the_leaves(device):
    X, _ = table()
    model = small(RandomTreesEmbedding, device).fit(X)
    codes, leaves = model.transform(X).toarray(), model.apply(X)
    assert_array_equal(model.one_hot_encoder_.transform(leaves).toarray(), codes)
    assert_array_equal(model.set_params(sparse_output=False).transform(X), codes, strict=True)
    names = [f"randomtreesembedding_{tree}_{leaf}" for tree, leaf in enumerate(leaves[0])]
    first = model.set_output(transform="pandas").transform(X).iloc[0]
    assert list(first.index[first == 1]) == names


@pytest.mark.parametrize(
    ("interface", "kind"), [("spmatrix", sparse.csr_matrix), ("sparray", sparse.csr_array)]
)
def test_sparse_results_are_of_the_kind_that_scikit_learn_is_set_to(interface, kind):
    X, _ = table()
    model = small(RandomTreesEmbedding, "cpu").fit(X)
    with sklearn.config_context(sparse_interface=interface):
        assert type(model.transform(X)) is type(model.decision_path(X)[0]) is kind


def test_rows_without_weight_act_as_absent(device):
    X, y = table()
    model = small(RandomTreesEmbedding, device, max_leaf_nodes=9).fit(X, sample_weight=y > 0)
    assert_same_trees(model, small(RandomTreesEmbedding, device, max_leaf_nodes=9).fit(X[y > 0]))


def test_a_linear_model_tells_two_rings_apart_after_it(device):
    X, y = make_circles(400, factor=0.5, noise=0.05, random_state=0)
    embedding = RandomTreesEmbedding(30, random_state=0, device=device)
    model = make_pipeline(embedding, LogisticRegression()).fit(X[:300], y[:300])
    assert model.score(X[300:], y[300:]) > 0.97


@pytest.mark.gpu
def test_a_table_on_the_gpu_gets_dense_codes_there_and_sparse_ones_on_the_host():
    cupy, X = pytest.importorskip("cupy"), table()[0]
    model = small(RandomTreesEmbedding, "auto").fit(cupy.asarray(X))
    codes = model.transform(X).toarray()
    assert_array_equal(model.transform(cupy.asarray(X)).toarray(), codes)
    assert_array_equal(
        model.set_params(sparse_output=False).transform(cupy.asarray(X)).get(), codes
    )
