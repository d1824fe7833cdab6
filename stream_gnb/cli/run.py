"""`stream-gnb run`"""

import atexit
import gc
import os
import stat
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stream_gnb.cli.interruption import INTERRUPTED
from stream_gnb.cli.options import model_options
from stream_gnb.cli.reading import SOME_ROWS_REJECTED, RejectLog, open_input, reader_options
from stream_gnb.errors import InvalidSetting
from stream_gnb.service.stopping import StopRequest

if TYPE_CHECKING:
    from stream_gnb.events import Counts


@click.command("run")
@click.option(
    "--model",
    "model_path",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Resume from this model file if it exists, and save to it.",
)
@click.option("--learn/--no-learn", default=True, help="With --no-learn, only predict; no label is needed.")
@click.option(
    "--output", type=click.Path(dir_okay=False, allow_dash=True), default="-", help="[default: stdout]"
)
@reader_options
@model_options
def command(model_path: Path | None, learn: bool, output: str, **options: Any) -> None:
    """Predict each row of a file, then learn from its label.

    FILE is CSV, TSV, JSON Lines or Parquet, or - for stdin; text may be gzipped. Predictions are JSON Lines.
    A bad row is reported and skipped, and makes the exit status 3.

    \b
    Example:
      stream-gnb run payments.csv --label fraud --model payments.gnb --output predictions.jsonl
      stream-gnb run today.csv --model payments.gnb --no-learn
    """
    # Each of polars' threads keeps memory of its own, and more than four do not help on small blocks.
    os.environ.setdefault("POLARS_MAX_THREADS", str(min(os.cpu_count() or 1, 4)))
    from stream_gnb.cli.model_file import ModelFile
    from stream_gnb.cli.settings import load_settings
    from stream_gnb.events import Counts, MappingCheck, Processor
    from stream_gnb.files import predict_batch, prediction_lines
    from stream_gnb.service.logs import logging_to_stderr

    atexit.register(gc.freeze)  # Python would spend a tenth of a second collecting numba's objects.
    settings = load_settings(options)
    _protect_inputs(output, options["file"], model_path, options["config"])
    model_file = ModelFile(model_path, settings, learn)
    counts, check = Counts(), MappingCheck(place="line")
    with (
        logging_to_stderr(),
        open_input(options, model_file.saved, needs_label=learn, needs_time=model_file.needs_time) as reader,
        click.open_file(output, "wb") as predictions,
    ):
        model = model_file.model_for(reader.plan)
        processor = Processor(model, settings.events, learn=learn, reasons=settings.model.reasons)
        processor.check_names = bool(model.features)
        rejects = RejectLog(reader.name)
        with StopRequest() as stop:
            for batch in stop.until_made(reader):
                for outcome in predict_batch(batch, processor, check):
                    predictions.write(prediction_lines(outcome))
                    predictions.flush()
                    rejects.report(outcome.rejects)
                    counts += outcome.counts

    click.echo(_summary(counts, rejects.count, learn), err=True)
    # A file can be run again from its start. What a pipe has taught would be lost.
    if model_path and counts.learned and (reader.piped or not stop.made):
        model_file.save(model, reader.plan)
        click.echo(f"Saved the model to {model_path}.", err=True)
    elif model_path and learn:
        click.echo(f"{'Interrupted. ' * stop.made}{model_path} was not written.", err=True)
    if stop.made:
        sys.exit(INTERRUPTED)
    if rejects.count:
        sys.exit(SOME_ROWS_REJECTED)


def _protect_inputs(output: str, file: str, model: Path | None, config: Path | None) -> None:
    written = _identity(sys.stdout if output == "-" else output)
    inputs = {"the input": sys.stdin if file == "-" else file, "the model": model, "the settings": config}
    for what, source in inputs.items():
        if source is not None and written is not None and _identity(source) == written:
            raise InvalidSetting(f"The predictions would overwrite {what}. Give --output another path.")


def _identity(file: Any) -> object:
    """The same for every name of one file, and None for a pipe or a terminal."""
    is_path = isinstance(file, str | Path)
    with suppress(OSError, ValueError):
        if is_path and not Path(file).exists():
            return Path(file).resolve()
        status = Path(file).stat() if is_path else os.fstat(file.fileno())
        if stat.S_ISREG(status.st_mode):
            return status.st_dev, status.st_ino
    return None


def _summary(counts: "Counts", rejected: int, learn: bool) -> str:
    summary = (
        f"Rows: {counts.accepted + rejected:,} read, {counts.predicted:,} predicted, "
        f"{counts.learned:,} learned, {rejected:,} rejected."
    )
    if counts.scored:
        summary += f" Accuracy: {counts.correct / counts.scored:.2%} of {counts.scored:,}."
    elif learn and counts.accepted and not counts.learned:
        summary += " No row had a label: check --label."
    return summary
