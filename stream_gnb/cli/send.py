"""`stream-gnb send`"""

import sys
from collections.abc import Iterator
from typing import Any

import click

from stream_gnb.cli.options import connection_options
from stream_gnb.cli.reading import SOME_ROWS_REJECTED, RejectLog, open_input, reader_options


@click.command("send")
@click.option("--topic", metavar="TOPIC", help="Created if it is missing. [default: the input_topic setting]")
@click.option(
    "--partitions", type=click.IntRange(1), metavar="N", help="For a new topic. [default: the cluster's]"
)
@click.option("--no-label", is_flag=True, help="The file has no labels.")
@connection_options
@reader_options
def command(topic: str | None, partitions: int | None, no_label: bool, **options: Any) -> None:
    """Send a file's rows to a topic, as events keyed by their id.

    FILE is read as `run` reads it. The settings that `serve` will need are printed on stdout, as TOML.
    A bad row is reported and not sent, and makes the exit status 3.

    \b
    Example:
      stream-gnb send payments.csv --label fraud --topic payments --bootstrap-servers 127.0.0.1:9092
    """
    from stream_gnb.cli.settings import load_settings
    from stream_gnb.errors import quoted
    from stream_gnb.events import MappingCheck, Processor
    from stream_gnb.files import encode_events, event_mapping, serve_settings
    from stream_gnb.kafka import publish
    from stream_gnb.model import StreamingGNB
    from stream_gnb.service.logs import logging_to_stderr

    settings = load_settings(options)
    topic = topic or settings.kafka.input_topic
    with logging_to_stderr(), open_input(options, needs_label=not no_label, keeps_lone_labels=True) as reader:
        mapping = event_mapping(reader.plan, settings.events.missing)
        if lines := serve_settings(reader.plan, mapping):
            click.echo("\n".join(["# serve needs these settings in its --config file.", *lines]))
        screen = Processor(StreamingGNB(categorical=reader.plan.categorical), mapping, learn=False)
        rejects, check = RejectLog(reader.name), MappingCheck(place="line")

        def batches() -> Iterator[Iterator[tuple[bytes | None, bytes]]]:
            for batch in map(screen.screen, reader):
                check.observe(screen.process(batch))
                rejects.report(batch.rejects)
                yield encode_events(batch, mapping)

        sent = publish(settings.kafka, topic, batches(), partitions=partitions)

    click.echo(
        f"Rows: {sent + rejects.count:,} read, {sent:,} sent to {quoted(topic)}, {rejects.count:,} rejected.",
        err=True,
    )
    if rejects.count:
        sys.exit(SOME_ROWS_REJECTED)
