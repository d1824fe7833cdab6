"""`stream-gnb serve`: predict and learn from a Kafka topic."""

import logging
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from stream_gnb.cli.options import (
    categorical_option,
    config_option,
    connection_options,
    group_options,
    mapping_options,
    model_options,
)
from stream_gnb.errors import InvalidSetting, StreamGNBError
from stream_gnb.service.stopping import StopRequest

if TYPE_CHECKING:
    from stream_gnb.cli.settings import Settings
    from stream_gnb.service.supervisor import MakeWorker

log = logging.getLogger(__name__)


@click.command("serve")
@config_option
@connection_options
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
@click.option("--warm-start", metavar="MODEL", help="Start a new group from this model file.")
@click.option(
    "--resume-from",
    type=click.Choice(["state", "group"]),
    help="Whose offsets win when the saved state's and the consumer group's conflict.",
)
@mapping_options
@click.option("--id-from-key/--no-id-from-key", default=None, help="Take the id from the record's key.")
@click.option(
    "--label-wait-seconds", type=float, metavar="S", help="Keep an event this long for a late label."
)
@click.option("--label-default", metavar="CLASS", help="Learn this class when no label comes in time.")
@click.option("--label-topic", metavar="TOPIC", help="A separate topic of late labels.")
@model_options
@categorical_option
@click.option("--metrics-port", type=int, metavar="PORT", help="Serve /metrics and /health on this port.")
@click.option("--metrics-host", metavar="HOST", help="The address to serve them on. [default: 127.0.0.1]")
@click.option("--log-format", type=click.Choice(["plain", "json"]), help="[default: plain]")
@click.option("--log-level", type=click.Choice(["debug", "info", "warning", "error"]), help="[default: info]")
def command(**options: Any) -> None:
    """Predict each event of a Kafka topic, and learn each label exactly once.

    The model is kept in Kafka, so a restart goes on where it stopped. Run the same command on several
    machines to share the work. SIGTERM and Ctrl-C finish the batch and exit 0. TLS, SASL and other client
    settings come from --config or from STREAM_GNB_* variables.

    \b
    Example:
      stream-gnb serve --bootstrap-servers 127.0.0.1:9092 --group-id fraud \\
        --input-topic payments --output-topic payment-predictions
    """
    with StopRequest() as stop:
        from stream_gnb.cli.settings import load_settings
        from stream_gnb.service.logs import logging_to_stderr
        from stream_gnb.service.supervisor import run_workers

        settings = load_settings(options)
        with logging_to_stderr(settings.monitoring):
            try:
                run_workers(_worker_maker(settings), settings.serve.workers, settings.monitoring, stop)
            except StreamGNBError as error:
                if settings.monitoring.log_format == "plain":
                    raise
                log.error("%s", error)
                raise SystemExit(1) from None


def _worker_maker(settings: "Settings") -> "MakeWorker":
    from stream_gnb.kafka import Worker
    from stream_gnb.model import StreamingGNB

    if settings.model.half_life is not None:
        raise InvalidSetting(
            "half_life counts rows, which cannot be merged across partitions. Use half_life_seconds."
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
    )
