"""`stream-gnb serve`: predict and learn from a Kafka topic."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from stream_gnb.cli.flags import as_flags
from stream_gnb.cli.options import (
    categorical_option,
    config_option,
    connection_options,
    group_options,
    keep_option,
    late_label_options,
    mapping_options,
    model_options,
    registry_option,
    threshold_option,
)
from stream_gnb.errors import InvalidSetting, StreamGNBError
from stream_gnb.service.stopping import StopRequest

if TYPE_CHECKING:
    from stream_gnb.cli.settings import Settings
    from stream_gnb.kafka import Worker

log = logging.getLogger(__name__)

_SHOWN_PREDICTIONS = 10


@click.command("serve")
@config_option
@connection_options
@registry_option
@group_options
@click.option(
    "--dead-letter-topic", metavar="TOPIC", help="Where bad records go. [default: GROUP-dead-letters]"
)
@click.option("--workers", type=int, metavar="N", help="Processes to run on this machine. [default: 1]")
@click.option(
    "--idle-timeout",
    "--idle-timeout-seconds",
    "idle_timeout_seconds",
    type=float,
    metavar="S",
    help="Exit 0 once the input is read to its end and S seconds pass with no record.",
)
@click.option("--dry-run", is_flag=True, help="Show the plan and a few predictions. Join and write nothing.")
@click.option(
    "--start-from",
    metavar="earliest|latest|TIME",
    help="Where a new group begins, in both topics. TIME is as 2026-03-01T09:00:00Z. [default: earliest]",
)
@click.option("--warm-start", metavar="MODEL", help="Start a new group from this model file.")
@click.option(
    "--resume-from",
    type=click.Choice(["state", "group"]),
    help="Whose offsets win when the saved state's and the consumer group's conflict.",
)
@mapping_options
@click.option("--id-from-key/--no-id-from-key", default=None, help="Take the id from the record's key.")
@late_label_options
@click.option("--label-topic", metavar="TOPIC", help="A separate topic of late labels.")
@model_options
@categorical_option
@threshold_option
@keep_option
@click.option(
    "--keep-header", multiple=True, metavar="NAME", help="Copy this header to the prediction. Repeatable."
)
@click.option("--metrics-port", type=int, metavar="PORT", help="Serve /metrics and /health on this port.")
@click.option("--metrics-host", metavar="HOST", help="The address to serve them on. [default: 127.0.0.1]")
@click.option("--log-format", type=click.Choice(["plain", "json"]), help="[default: plain]")
@click.option("--log-level", type=click.Choice(["debug", "info", "warning", "error"]), help="[default: info]")
def command(dry_run: bool, **options: Any) -> None:
    """Predict each event of a Kafka topic, and learn each label exactly once.

    The model is kept in Kafka, so a restart goes on where it stopped. Run the same command on several
    machines to share the work. SIGTERM and Ctrl-C finish the batch and exit 0. TLS, SASL and other client
    settings come from --config or from STREAM_GNB_* variables.

    \b
    Example:
      stream-gnb serve --bootstrap-servers 127.0.0.1:9092 --group-id fraud \\
        --input-topic payments --output-topic payment-predictions
    """
    if dry_run:
        with _settings_and_log(options) as settings:
            _show_dry_run(worker_maker(settings)())
        return
    with StopRequest() as stop, _settings_and_log(options) as settings:
        from stream_gnb.service.supervisor import run_workers

        run_workers(
            worker_maker(settings), settings.serve.workers, settings.monitoring, stop, reword=as_flags
        )


@contextmanager
def _settings_and_log(options: dict[str, Any]) -> Iterator["Settings"]:
    """If the log is JSON, so is the error that ends the command."""
    from stream_gnb.cli.settings import load_settings
    from stream_gnb.service.logs import logging_to_stderr

    settings = load_settings(options)
    with logging_to_stderr(settings.monitoring, reword=as_flags):
        try:
            yield settings
        except StreamGNBError as error:
            if settings.monitoring.log_format == "plain":
                raise
            log.error("%s", error)
            raise SystemExit(1) from None


def _show_dry_run(worker: "Worker") -> None:
    from stream_gnb.kafka.dry_run import dry_run

    trial = dry_run(worker.settings)
    for line in trial.plan.describe():
        click.echo(as_flags(line), err=True)
    # The last ones, since a new model has nothing to say about the first.
    for prediction in trial.predictions[-_SHOWN_PREDICTIONS:]:
        click.echo(prediction)
    figures = (
        f"{len(trial.predictions):,} predicted, {trial.learned:,} learned, {len(trial.rejects):,} rejected"
    )
    click.echo(f"Of a sample: {figures}. Nothing was written.", err=True)
    if trial.rejects:
        first = trial.rejects[0]
        click.echo(f"The first reject, at offset {first.position}: {as_flags(first.reason)}", err=True)


def worker_maker(settings: "Settings") -> "partial[Worker]":
    from stream_gnb.kafka import Worker
    from stream_gnb.model import StreamingGNB

    if settings.model.half_life is not None:
        raise InvalidSetting(
            "`half_life` counts rows, which cannot be merged across partitions. Use `half_life_seconds`."
        )
    given = {name.removesuffix("_seconds") for name in settings.given}
    arguments = settings.model.build().settings.arguments()
    return partial(
        Worker,
        settings.kafka,
        model={name: value for name, value in arguments.items() if name in given},
        mapping=settings.events,
        late_labels=settings.labels,
        warm_start=StreamingGNB.load(settings.serve.warm_start) if settings.serve.warm_start else None,
        reasons=settings.model.reasons,
        threshold=settings.model.parsed_threshold(),
        registry=settings.registry,
        reword=as_flags,
    )
