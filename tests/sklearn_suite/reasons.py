"""The reasons for which one of scikit-learn's tests may fail on gpuforest's classes."""

from pathlib import Path

MANUAL = Path(__file__).resolve().parents[2] / "docs" / "scikit-learn.md"


# Not a failure: a test with this reason must pass, but on the types of errors and warnings alone.
WORDING = "passes but for the wording of a message"


def private(detail):
    """The test reaches for something that scikit-learn does not promise its users."""
    return f"private detail: {detail}"


def stream(detail):
    """The test holds only for scikit-learn's own random numbers, or its way to break ties."""
    return f"random stream: {detail}"


def differs(topic):
    """The test meets the row of the manual's table of differences that starts with `topic`."""
    if f"\n| {topic} |" not in MANUAL.read_text(encoding="utf-8"):
        raise LookupError(f"{MANUAL} lists no difference called {topic!r}.")
    return f"listed difference: {topic}"
