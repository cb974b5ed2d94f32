"""Runs an exported model in onnxruntime, and compares it with the model itself."""

import numpy as np
import onnx
import onnxruntime
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

METHODS = {
    "label": "predict",
    "prediction": "predict",
    "probabilities": "predict_proba",
    "decision": "decision_function",
    "score": "score_samples",
    "embedding": "transform",
}


def run(exported, inputs):
    """The outputs by name. `inputs` is a matrix, or the columns by name."""
    onnx.checker.check_model(exported, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(exported.SerializeToString(), options)
    values = session.run(None, inputs if isinstance(inputs, dict) else {"X": inputs})
    for output, value in zip(session.get_outputs(), values, strict=True):
        assert list(value.shape[1:]) == output.shape[1:]
    return dict(zip((x.name for x in session.get_outputs()), values, strict=True))


def assert_same_answers(model, exported, X, inputs=None):
    found = run(exported, X if inputs is None else inputs)
    assert found
    for name, value in found.items():
        kind, _, number = name.partition("_")
        expected = getattr(model, METHODS[kind])(X)
        expected = expected[int(number)] if number else expected
        expected = expected.toarray() if sparse.issparse(expected) else expected
        assert value.shape == expected.shape
        if kind != "label":
            assert_allclose(value, expected, rtol=1e-12, atol=1e-12, err_msg=name)
            continue
        is_clear = np.ones(len(value), dtype=bool)
        if "probabilities" in found and found["probabilities"].shape[1] > 1:
            # Rounding decides between shares that differ only by rounding.
            theirs, ours = found["probabilities"], model.predict_proba(X)
            is_clear = np.diff(np.sort(ours)[:, -2:])[:, 0] > 1e-12
            is_clear |= (theirs == ours).all(axis=1)
        assert_array_equal(value[is_clear], expected[is_clear])
