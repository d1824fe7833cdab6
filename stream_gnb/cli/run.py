"""`stream-gnb run`"""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stream_gnb.cli.flags import as_flags
from stream_gnb.cli.interruption import INTERRUPTED
from stream_gnb.cli.options import keep_option, model_options, threshold_option
from stream_gnb.cli.outputs import protect_inputs
from stream_gnb.cli.reading import (
    SOME_ROWS_REJECTED,
    RejectLog,
    late_labels_for,
    open_input,
    reader_options,
    replay_options,
)
from stream_gnb.service.stopping import StopRequest

if TYPE_CHECKING:
    from stream_gnb.files import Reader
    from stream_gnb.stream import Outcome, Replay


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
@threshold_option
@keep_option
@replay_options
def command(model_path: Path | None, learn: bool, output: str, **options: Any) -> None:
    """Predict each row of a file, then learn from its label.

    FILE is CSV, TSV, ARFF, JSON Lines or Parquet, or - for stdin; text may be gzipped. Predictions are JSON
    Lines. A bad row is reported and skipped, and makes the exit status 3.

    \b
    Example:
      stream-gnb run payments.csv --label fraud --model payments.gnb --output predictions.jsonl
      stream-gnb run today.csv --model payments.gnb --no-learn --threshold fraud=0.2 --keep amount
    """
    # Each of polars' threads keeps memory of its own, and more than four do not help on small blocks.
    os.environ.setdefault("POLARS_MAX_THREADS", str(min(os.cpu_count() or 1, 4)))
    from stream_gnb.cli.model_file import ModelFile
    from stream_gnb.cli.run_summary import RunSummary
    from stream_gnb.cli.settings import load_settings
    from stream_gnb.files import prediction_lines
    from stream_gnb.service.logs import logging_to_stderr
    from stream_gnb.stream import MappingCheck, Processor, Replay

    settings = load_settings(options)
    protect_inputs(output, options["file"], model_path, options["config"])
    model_file = ModelFile(model_path, settings, learn)
    with (
        logging_to_stderr(reword=as_flags),
        open_input(options, model_file.saved, needs_label=learn, needs_time=model_file.needs_time) as reader,
    ):
        model, threshold = model_file.model_for(reader.plan), model_file.threshold
        processor = Processor(
            model, reader.plan, learn=learn, reasons=settings.model.reasons, threshold=threshold
        )
        processor.check_names = bool(model.features)
        replay = Replay(processor, late_labels_for(reader, options), options["delay"], is_piped=reader.piped)
        summary, rejects, check = RunSummary(), RejectLog(reader.name), MappingCheck(place="line")
        with click.open_file(output, "wb") as predictions, StopRequest() as stop:
            for outcome in _outcomes(reader, replay, stop):
                check.observe(outcome)
                predictions.write(prediction_lines(outcome))
                predictions.flush()
                rejects.report(outcome.rejects)
                summary.add(outcome)

    click.echo("\n".join(summary.lines(model, threshold, learn, replay.waiting)), err=True)
    # A file can be run again from its start. What a pipe has taught would be lost.
    if model_path and summary.counts.learned and (reader.piped or not stop.made):
        model_file.save(model, reader.plan)
        click.echo(f"Saved the model to {model_path}.", err=True)
    elif model_path and learn:
        click.echo(f"{'Interrupted. ' * stop.made}{model_path} was not written.", err=True)
    if stop.made:
        sys.exit(INTERRUPTED)
    if rejects.count:
        sys.exit(SOME_ROWS_REJECTED)


def _outcomes(reader: "Reader", replay: "Replay", stop: StopRequest) -> Iterator["Outcome"]:
    for batch in stop.until_made(reader):
        yield from replay.process(batch)
    # After a stop, labels may yet be on their way, so no wait is over. Those that a delay holds are known.
    if not (stop.made and replay.waiting):
        yield from replay.finish()
