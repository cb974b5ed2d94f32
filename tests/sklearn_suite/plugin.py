"""A pytest plugin that puts gpuforest's classes where scikit-learn's tests import theirs from."""

import importlib
from collections import Counter
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

import pytest
import sklearn.ensemble
import sklearn.tree
from sklearn.utils import all_estimators

import gpuforest
from sklearn_suite.reasons import WORDING


@cache
def accounts():
    """{test module: {pattern: reason}}.

    A pattern is a test's name, for all its cases, or has the cases in brackets with `*` for any
    text: "test_poisson[*Extra*]".
    """
    files = sorted(Path(__file__).parent.glob("accounted_*.py"))
    tables = (importlib.import_module(f"sklearn_suite.{file.stem}").ACCOUNTED for file in files)
    return {module: failures for table in tables for module, failures in table.items()}


def pytest_configure(config):
    all_estimators()  # imports all of scikit-learn, which so keeps its own classes for its own use
    for package in (sklearn.ensemble, sklearn.tree):
        for name in set(gpuforest.__all__) & set(package.__all__):
            setattr(package, name, getattr(gpuforest, name))


def pytest_collection_modifyitems(items):
    for item in items:
        module = item.module.__name__
        for pattern, reason in accounts()[module].items():
            if pattern == item.originalname or fnmatchcase(item.name, pattern.replace("[", "[[]")):
                item.user_properties += [("entry", f"{module}::{pattern}"), ("reason", reason)]
                if reason != WORDING:
                    item.add_marker(pytest.mark.xfail(reason=reason))
                break


@pytest.fixture(autouse=True)
def any_wording(request, monkeypatch):
    def without_match(expect):
        def expect_any(*arguments, match=None, **options):
            return expect(*arguments, **options)

        return expect_any

    if ("reason", WORDING) in request.node.user_properties:
        for name in ("raises", "warns"):
            monkeypatch.setattr(pytest, name, without_match(getattr(pytest, name)))


def pytest_terminal_summary(terminalreporter):
    reasons = Counter(recorded(terminalreporter, "reason", "xfailed", "passed"))
    for reason, count in sorted(reasons.items()):
        terminalreporter.line(f"{count:5} {reason}")
    for entry in needless_entries(terminalreporter):
        terminalreporter.line(f"Accounted for, but passes: {entry}", red=True)


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if reporter and needless_entries(reporter) and not session.config.option.keyword:
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def needless_entries(reporter):
    passed, failed = (set(recorded(reporter, "entry", x)) for x in ("xpassed", "xfailed"))
    return sorted(passed - failed)


def recorded(reporter, name, *outcomes):
    reports = [report for outcome in outcomes for report in reporter.stats.get(outcome, [])]
    return [x for report in reports for key, x in report.user_properties if key == name]
