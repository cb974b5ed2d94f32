"""The tests of trees, forests and the isolation forest that fail, and why."""

from sklearn_suite.reasons import WORDING, differs, private, stream

ACCOUNTED = {
    "sklearn.tree.tests.test_tree": {
        "test_almost_constant_feature": differs("Precision of X"),
        "test_big_input": differs("Precision of X"),
        "test_build_pruned_tree_infinite_loop": private("the compiled Tree"),
        "test_build_pruned_tree_py": private("the compiled Tree"),
        "test_class_weight_errors": WORDING,
        "test_error": WORDING,
        "test_friedman_mse_deprecation": differs("Deprecated names"),
        "test_huge_allocations": differs("Other input"),
        "test_min_sample_split_1_error": WORDING,
        "test_missing_value_errors": differs("Other input"),
        "test_random_splitter_missing_values_uses_non_missing_min_max[single*]": differs(
            "Missing against the rest"
        ),
        "test_sample_weight_invalid": differs("Other input"),
    },
    "sklearn.tree.tests.test_split": {},
    "sklearn.tree.tests.test_monotonic_tree": {
        "test_bad_monotonic_cst_raises": WORDING,
        "test_multiclass_raises": WORDING,
        "test_multiple_output_raises": WORDING,
    },
    "sklearn.ensemble.tests.test_forest": {
        "test_backend_respected": differs("`n_jobs=None`"),
        "test_class_weight_errors": differs("Warm starts"),
        "test_class_weights_forest": private("_sample_weight"),
        "test_classifier_error_oob_score_multiclass_multioutput": WORDING,
        "test_estimators_samples": stream("a clone of a member grows another tree"),
        "test_forest_multioutput_integral_regression_target": private(
            "_generate_unsampled_indices"
        ),
        "test_forest_y_sparse": WORDING,
        "test_friedman_mse_deprecation": differs("Deprecated names"),
        "test_max_samples_bootstrap": WORDING,
        "test_max_samples_geq_one": private("_n_samples_bootstrap"),
        "test_mse_criterion_object_segfault_smoke_test": differs("Criterion objects"),
        "test_oob_not_computed_twice": private("_set_oob_score_and_attributes"),
        "test_poisson_y_positive_check": WORDING,
        "test_random_hasher": stream("a perfect score that depends on the seed"),
        "test_random_trees_embedding_raise_error_oob": private("_set_oob_score_and_attributes"),
        "test_regression_criterion[*-RandomForestRegressor]": stream("the score of five trees"),
        "test_unfitted_feature_importances": WORDING,
        "test_validate_y_class_weight": private("_validate_y_class_weight"),
    },
    "sklearn.ensemble.tests.test_iforest": {
        "test_iforest_chunks_works1": private("get_chunk_n_rows"),
        "test_iforest_chunks_works2": private("get_chunk_n_rows"),
        "test_iforest_warm_start": differs("`estimators_` and `tree_`"),
        "test_max_samples_consistency": private("_max_samples"),
    },
}
