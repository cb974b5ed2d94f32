"""The benchmarks of the variants and of Breiman's table, at a small size."""

import numpy as np
import pytest
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis

from benchmarks import breiman, survey_functions, variants


@pytest.mark.parametrize(("name", "least_error"), [("twonorm", 0.023), ("ringnorm", 0.015)])
def test_the_generators_have_their_known_bayes_errors(name, least_error):
    X, y = breiman.GENERATORS[name](30_000, np.random.default_rng(0))
    error = 1 - QuadraticDiscriminantAnalysis().fit(X, y).score(X, y)
    assert error == pytest.approx(least_error, abs=0.003)


def test_a_generators_line_of_breimans_table_is_reproduced(tmp_path, capsys):
    assert breiman.main(["twonorm", "--repeats", "4", "--json", str(tmp_path / "out")]) == 0
    assert "as published" in capsys.readouterr().out


def test_the_variants_table_has_a_line_for_each_case_or_says_what_is_absent(tmp_path, capsys):
    sizes = ["--rows", "300", "--trees", "3", "--repeats", "1"]
    variants.main(["C45", *sizes, "--json", str(tmp_path / "out")])
    printed = capsys.readouterr().out
    assert "| `C45Classifier` | plain forest |" in printed
    assert "Left out: C45Classifier, for want of 'votes'." in printed


def test_the_survey_times_what_takes_a_shape_and_names_what_refuses_it(capsys):
    survey_functions.main(
        ["--only=C45Classifier.fit", "--only=Fortran", "--only=text", "--share=0.001"]
    )
    printed = capsys.readouterr()
    assert printed.out.count("| C45Classifier.fit | Fortran order |") == 1
    assert "Left out: C45Classifier.fit, sparse text." in printed.err
