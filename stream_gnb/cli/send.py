"""`stream-gnb send`"""

import sys
from collections.abc import Iterator
from typing import Any

import click

from stream_gnb.cli.flags import as_flags
from stream_gnb.cli.options import connection_options, label_id_option, registry_option
from stream_gnb.cli.reading import SOME_ROWS_REJECTED, RejectLog, open_input, reader_options
from stream_gnb.errors import quoted

# Records are stamped as they are sent, so a file's labels come soon after their events.
_WAIT_SECONDS = 3_600


@click.command("send")
@click.option("--topic", metavar="TOPIC", help="Created if it is missing. [default: the input_topic setting]")
@click.option(
    "--partitions", type=click.IntRange(1), metavar="N", help="For a new topic. [default: the cluster's]"
)
@click.option("--no-label", is_flag=True, help="The file has no labels.")
@connection_options
@registry_option
@reader_options
@label_id_option
def command(topic: str | None, partitions: int | None, no_label: bool, **options: Any) -> None:
    """Send a file's rows to a topic, as events keyed by their id.

    FILE is read as `run` reads it. Events are JSON, or Avro with --schema-registry-url. If `serve` will need
    any settings, they are printed on stdout as TOML. A bad row is reported and not sent, and makes the exit
    status 3.

    \b
    Example:
      stream-gnb send payments.csv --label fraud --topic payments --bootstrap-servers 127.0.0.1:9092
    """
    from stream_gnb.cli.settings import load_settings
    from stream_gnb.files.to_events import EventWriter, as_toml, to_send
    from stream_gnb.kafka import publish
    from stream_gnb.service.logs import logging_to_stderr
    from stream_gnb.stream import MappingCheck

    settings = load_settings(options)
    topic, read = topic or settings.kafka.input_topic, 0
    with logging_to_stderr(reword=as_flags), open_input(options, needs_label=not no_label) as reader:
        writer = EventWriter(reader.plan, settings.registry, topic)
        rejects, check = RejectLog(reader.name), MappingCheck(place="line")

        def batches() -> Iterator[Iterator[tuple[bytes | None, bytes]]]:
            nonlocal read
            for batch in reader:
                good = batch.positions[to_send(batch)]
                bad = [batch.reject(index, fault) for index, fault in sorted(batch.faults.items())]
                if len(good) and not check.accepted:
                    needed = writer.serve_settings(batch)
                    if reader.has_late_labels:
                        needed["labels"] = {"wait_seconds": settings.labels.wait_seconds or _WAIT_SECONDS}
                    if lines := list(as_toml(needed)):
                        click.echo("\n".join(["# serve needs these settings in its --config file.", *lines]))
                check.count(bad, good, len(good))
                rejects.report(bad)
                read += len(batch)
                yield writer.records(batch)

        sent = publish(settings.kafka, topic, batches(), partitions=partitions)

    summary = f"Rows: {read:,} read, {sent:,} sent to {quoted(topic)}, {rejects.count:,} rejected."
    if skipped := read - sent - rejects.count:
        summary += f" {skipped:,} updates and deletes were skipped."
    click.echo(summary, err=True)
    if rejects.count:
        sys.exit(SOME_ROWS_REJECTED)
