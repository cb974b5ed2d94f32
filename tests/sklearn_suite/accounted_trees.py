"""The tests of trees, forests and the isolation forest that fail, and why."""

ACCOUNTED = {
    "sklearn.tree.tests.test_tree": {},
    "sklearn.tree.tests.test_split": {},
    "sklearn.tree.tests.test_monotonic_tree": {},
    "sklearn.ensemble.tests.test_forest": {},
    "sklearn.ensemble.tests.test_iforest": {},
}
