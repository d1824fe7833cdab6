"""`stream-gnb export`: copy a group's model from Kafka to a file."""

from pathlib import Path
from typing import Any

import click

from stream_gnb.cli.flags import as_flags
from stream_gnb.cli.options import config_option, connection_options, group_options


@click.command("export")
@click.option(
    "--output",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The model file to write.",
)
@config_option
@connection_options
@group_options
def command(output: Path, **options: Any) -> None:
    """Write the merged model of a running or stopped group to a model file.

    The model's settings and its plan come from Kafka. Only the connection and the group are needed.

    \b
    Example:
      stream-gnb export --bootstrap-servers 127.0.0.1:9092 --group-id fraud --output fraud.gnb
    """
    from stream_gnb.cli.settings import load_settings
    from stream_gnb.kafka import export_model
    from stream_gnb.service.logs import logging_to_stderr

    settings = load_settings(options)
    with logging_to_stderr(settings.monitoring, reword=as_flags):
        model = export_model(settings.kafka)
    model.save(output)
    click.echo(
        f"Wrote {click.format_filename(output)}: {len(model.classes):,} classes, "
        f"{len(model.features):,} features, a total weight of {sum(model.class_counts.values()):,.0f}.",
        err=True,
    )
