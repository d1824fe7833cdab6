"""`stream-gnb replay`: send a group's dead letters back."""

from typing import Any

import click

from stream_gnb.cli.flags import as_flags
from stream_gnb.cli.options import config_option, connection_options, group_options
from stream_gnb.errors import StreamGNBError, quoted


@click.command("replay")
@config_option
@connection_options
@group_options
@click.option("--dead-letter-topic", metavar="TOPIC", help="[default: the one that the group last used]")
def command(**options: Any) -> None:
    """Send a group's dead letters back to the topics that they came from.

    Mend what rejected them first. Each letter goes back once, however often this is run or killed. A record
    that is rejected again makes a new letter, for the next run. The topics' other readers see the records
    a second time.

    \b
    Example:
      stream-gnb replay --group-id fraud
    """
    from stream_gnb.cli.settings import load_settings
    from stream_gnb.kafka.errors import ClientError
    from stream_gnb.kafka.replay import replay
    from stream_gnb.service.logs import logging_to_stderr

    settings = load_settings(options)
    with logging_to_stderr(settings.monitoring, reword=as_flags):
        try:
            sent, skipped = replay(settings.kafka)
        except ClientError as error:
            raise StreamGNBError(f"The replay broke off ({error}). Run it again to send the rest.") from error
    for topic, count in sent.items():
        click.echo(f"Dead letters sent back to {quoted(topic)}: {count:,}.", err=True)
    for why, count in skipped.items():
        click.echo(f"Skipped, because {why}: {count:,}.", err=True)
    if not sent and not skipped:
        click.echo("There are no new dead letters.", err=True)
