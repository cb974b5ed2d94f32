"""The commands and their options. Their work is imported on demand, so that help comes at once."""

import inspect
from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option, Typer

from gpuforest.cli.reading import Reading

app = Typer(
    help="Random forests on CSV, TSV and Parquet files, on CUDA and on the CPU.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _column(description: str, *names: str) -> Any:
    return Option(*names, help=description, metavar="COLUMN")


Data = Annotated[Path, Argument(help="A CSV, TSV or Parquet file.", metavar="DATA")]
Model = Annotated[Path, Argument(help="A file from `fit` or gpuforest.save.", metavar="MODEL")]
Target = Annotated[str | None, _column("The column to predict.", "--target", "-t")]
Task = Annotated[
    Literal["classification", "regression"] | None, Option(help="Default: chosen from the target.")
]
Drop = Annotated[list[str] | None, _column("Not a feature. Repeatable, or A,B.")]
Categorical = Annotated[list[str] | None, _column("Each value is a category. Repeatable, or A,B.")]
Numeric = Annotated[list[str] | None, _column("Numbers, even if written 007. Repeatable, or A,B.")]
DropUnlabelled = Annotated[
    bool, Option("--drop-unlabelled", help="Leave out the rows whose target is missing.")
]
Device = Annotated[str | None, Option(help="auto, cpu, cuda or cuda:N.", metavar="NAME")]
Threads = Annotated[int | None, Option(help="Default: every core.", min=1, metavar="N")]


def reads_data(command: Callable[..., None]) -> Callable[..., None]:
    """Offers the fields of `Reading` as options, and passes them on as the argument `reading`."""
    own = [p for p in inspect.signature(command).parameters.values() if p.name != "reading"]
    added = [p.replace(kind=p.KEYWORD_ONLY) for p in inspect.signature(Reading).parameters.values()]

    @wraps(command)
    def with_options(**options: Any) -> None:
        reading = Reading(**{field.name: options.pop(field.name) for field in fields(Reading)})
        command(reading=reading, **options)

    with_options.__signature__ = inspect.Signature(own + added)  # type: ignore[attr-defined]
    with_options.__annotations__ = {p.name: p.annotation for p in own + added}
    return with_options


@app.command()
@reads_data
def fit(
    reading: Reading,
    data: Data,
    out: Annotated[Path, Option("--out", "-o", help="The model file to write.", metavar="MODEL")],
    target: Target = None,
    task: Task = None,
    estimator: Annotated[
        str, Option("--estimator", "-e", help="Any of gpuforest's, as ExtraTrees.", metavar="NAME")
    ] = "RandomForest",
    param: Annotated[
        list[str] | None,
        Option("--param", "-p", help="Any of its parameters. Repeatable.", metavar="NAME=VALUE"),
    ] = None,
    trees: Annotated[int | None, Option(help="Sets n_estimators.", min=1, metavar="N")] = None,
    seed: Annotated[int | None, Option(help="Sets random_state. Default: 0.", metavar="N")] = None,
    device: Device = None,
    threads: Threads = None,
    drop: Drop = None,
    categorical: Categorical = None,
    numeric: Numeric = None,
    weight: Annotated[str | None, _column("The weight of each row.")] = None,
    drop_unlabelled: DropUnlabelled = False,
) -> None:
    """Fit a model to a file, and save it."""
    from gpuforest.cli.estimators import parse_parameters
    from gpuforest.cli.fit import fit
    from gpuforest.cli.training import Roles

    shortcuts = {"n_estimators": trees, "random_state": seed, "device": device, "n_jobs": threads}
    roles = Roles(
        target, task, weight, drop or (), categorical or (), drop_unlabelled, numeric or ()
    )
    fit(data, out, reading, roles, estimator, parse_parameters(param or (), shortcuts))


@app.command()
@reads_data
def predict(
    reading: Reading,
    model: Model,
    data: Data,
    out: Annotated[
        Path | None,
        Option("--out", "-o", help="A .csv, .tsv or .parquet. Default: print CSV.", metavar="FILE"),
    ] = None,
    keep: Annotated[list[str] | None, _column("Copied to the output. Repeatable, or A,B.")] = None,
    proba: Annotated[bool, Option("--proba", help="Add each class's probability.")] = False,
    device: Device = None,
    threads: Threads = None,
) -> None:
    """Write a prediction for each row of a file, in order."""
    from gpuforest.cli.model import SavedModel
    from gpuforest.cli.output import check_output
    from gpuforest.cli.predict import predict

    if out := None if out == Path("-") else out:
        check_output(out, [model, data])
    predict(SavedModel(model, device, threads), data, out, reading, keep or (), proba)


@app.command()
@reads_data
def evaluate(
    reading: Reading,
    model: Model,
    data: Data,
    target: Annotated[str | None, _column("Default: as in `fit`.", "--target", "-t")] = None,
    drop_unlabelled: DropUnlabelled = False,
    device: Device = None,
    threads: Threads = None,
) -> None:
    """Score a model on a file that holds the right answers."""
    from gpuforest.cli.evaluate import evaluate
    from gpuforest.cli.model import SavedModel

    evaluate(SavedModel(model, device, threads), data, reading, target, drop_unlabelled)


@app.command()
@reads_data
def report(
    reading: Reading,
    model: Model,
    out: Annotated[Path, Option("--out", "-o", help="The HTML file to write.", metavar="FILE")],
    data: Annotated[
        Path | None, Argument(help="The training file, or other rows.", metavar="DATA")
    ] = None,
    target: Annotated[str | None, _column("Default: as in `fit`.", "--target", "-t")] = None,
    title: Annotated[str | None, Option(help="Default: MODEL's name.", metavar="TEXT")] = None,
    drop_unlabelled: DropUnlabelled = False,
    device: Device = None,
    threads: Threads = None,
) -> None:
    """Write a page that explains a model."""
    from gpuforest.cli.model import SavedModel
    from gpuforest.cli.output import check_output
    from gpuforest.cli.report import report

    check_output(out, [model, data] if data else [model])
    saved = SavedModel(model, device, threads)
    report(saved, data, out, reading, target, drop_unlabelled, title or model.name)


@app.command()
def export(
    model: Model,
    out: Annotated[Path, Option("--out", "-o", help="The file to write.", metavar="FILE")],
    to: Annotated[
        Literal["onnx", "sklearn"] | None,
        Option("--to", "--format", help="Default: onnx, or sklearn for a .pkl or .joblib."),
    ] = None,
) -> None:
    """Convert a model to ONNX, or to a pickle for scikit-learn."""
    from gpuforest.cli.export import export

    export(model, out, to)


@app.command()
def info() -> None:
    """List the devices and backends found, or why not."""
    from gpuforest.cli.info import info

    info()


@app.command()
@reads_data
def bench(
    reading: Reading,
    data: Annotated[Path | None, Argument(help="Default: generated rows.", metavar="DATA")] = None,
    target: Target = None,
    task: Task = None,
    rows: Annotated[
        int | None, Option(help="To fit. Default: 50,000, or 80% of DATA.", min=2, metavar="N")
    ] = None,
    trees: Annotated[int, Option(help="In each forest.", min=1, metavar="N")] = 20,
    backend: Annotated[
        list[str] | None, Option(help="cuda, numba or array. Repeatable.", metavar="NAME")
    ] = None,
    threads: Threads = None,
    drop: Drop = None,
    categorical: Categorical = None,
    numeric: Numeric = None,
    drop_unlabelled: DropUnlabelled = False,
) -> None:
    """Time each backend of this machine beside scikit-learn."""
    from gpuforest.cli.bench import bench, choose_backends, from_file, generated
    from gpuforest.cli.training import Roles

    choices = choose_backends(backend or ())
    roles = Roles(target, task, None, drop or (), categorical or (), drop_unlabelled, numeric or ())
    if data is None and (roles != Roles(task=task) or reading != Reading()):
        raise ValueError("The options about columns and reading need a file to read.")
    problem = generated(task, rows) if data is None else from_file(data, reading, roles, rows)
    bench(problem, choices, trees, threads)


@app.command()
def demo() -> None:
    """Train and score a forest on handwritten digits."""
    from gpuforest.cli.demo import demo

    demo()
