"""`stream-gnb tail`: show a topic's records."""

from contextlib import closing
from itertools import islice
from typing import Any

import click

from stream_gnb.cli.flags import as_flags
from stream_gnb.cli.options import config_option, connection_options, registry_option


@click.command("tail")
@click.option("--topic", required=True, metavar="TOPIC", help="Events, predictions, dead letters or state.")
@click.option("--from-start", is_flag=True, help="Begin with the first record, not with the next to come.")
@click.option("--count", type=click.IntRange(1), metavar="N", help="Stop after N records.")
@click.option("--to-end", is_flag=True, help="Show all that is there now, and stop.")
@click.option("--keys", "with_keys", is_flag=True, help="Add each record's partition, offset and key.")
@config_option
@connection_options
@registry_option
def command(
    topic: str, from_start: bool, count: int | None, to_end: bool, with_keys: bool, **options: Any
) -> None:
    """Print a topic's committed records as they come, one line of JSON each.

    Avro and Protobuf are decoded, and the state topic's entries are summarised. It joins no group.

    \b
    Example:
      stream-gnb tail --topic predictions --from-start --count 5
    """
    from stream_gnb.cli.settings import load_settings
    from stream_gnb.kafka.tail import tail
    from stream_gnb.service.logs import logging_to_stderr

    settings = load_settings(options)
    lines = tail(
        settings.kafka,
        topic,
        settings.registry,
        from_start=from_start or to_end,
        follow=not to_end,
        with_keys=with_keys,
        reword=as_flags,
    )
    with logging_to_stderr(settings.monitoring, reword=as_flags), closing(lines):
        for line in islice(lines, count):
            click.echo(line)
