"""The tests of bagging, AdaBoost and gradient boosting that fail, and why."""

from sklearn_suite.reasons import WORDING, differs, private, stream

FLOAT_MAX_SAMPLES = differs("Float `max_samples`")

ACCOUNTED = {
    "sklearn.ensemble.tests.test_bagging": {
        "test_oob_score_classification": WORDING,
        "test_oob_score_regression": WORDING,
        "test_warm_start_equal_n_estimators": differs("Warm starts"),
        "test_invalid_sample_weight_max_samples_bootstrap_combinations": FLOAT_MAX_SAMPLES,
        "test_draw_indices_using_sample_weight[0.8-*]": FLOAT_MAX_SAMPLES,
        "test_max_samples_consistency": private("_max_samples"),
        "test_bagging_regressor_with_missing_inputs": differs("Infinities"),
        "test_bagging_classifier_with_missing_inputs": differs("Infinities"),
    },
    "sklearn.ensemble.tests.test_weight_boosting": {
        "test_adaboost_classifier_sample_weight_error": WORDING,
        "test_adaboost_negative_weight_error": WORDING,
    },
    "sklearn.ensemble.tests.test_gradient_boosting": {
        "test_raise_if_init_has_no_predict_proba": WORDING,
        "test_single_class_with_sample_weight": WORDING,
        "test_shape_y": WORDING,
        "test_early_stopping_stratified": WORDING,
        "test_max_feature_regression": private("_loss"),
        "test_huber_overfit": private("_loss"),
        "test_oob_improvement": stream("the rows of each subsample"),
        "test_squared_error_exact_backward_compat": stream("two cuts tie in the second stage"),
        "test_multinomial_error_exact_backward_compat": stream("cuts tie; it is off by 1e-15"),
        "test_gradient_boosting_validation_fraction": differs("Bins"),
        "test_criterion_param_deprecation": differs("Gradient boosting's `criterion`"),
    },
}
