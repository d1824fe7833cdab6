"""`stream-gnb reset`: give a stopped group another model."""

import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click

from stream_gnb.cli.flags import as_flags
from stream_gnb.cli.options import (
    categorical_option,
    config_option,
    connection_options,
    group_options,
    label_id_option,
    mapping_options,
    model_options,
    registry_option,
)
from stream_gnb.errors import InvalidSetting, StreamGNBError, quoted

_NO_PLAN = (
    "none. A group that version 0.1 began learns every number, even a time or an id. To give it a plan, "
    "run this again with --input-topic, --label and serve's other field settings."
)


@click.command("reset")
@click.option("--model", metavar="PATH", help="The model file to go on from. [default: an empty model]")
@click.option(
    "--save-to",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A new file for the model that is replaced. [default: GROUP-TIME.gnb]",
)
@config_option
@connection_options
@registry_option
@group_options
@mapping_options
@click.option("--id-from-key/--no-id-from-key", default=None, help="Take the id from the record's key.")
@label_id_option
@model_options
@categorical_option
def command(model: str | None, save_to: Path | None, **options: Any) -> None:
    """Give a stopped group another model, or an empty one. Its offsets and waiting events stay.

    Use it to roll back, to drop or add a feature, or to change the model's settings. A setting that is not
    given stays as it was. The model that is replaced is saved first.

    \b
    Example:
      stream-gnb reset --group-id fraud --model yesterday.gnb
      stream-gnb reset --group-id fraud --ignore refunded
    """
    from msgspec.structs import replace

    from stream_gnb.cli.serve import worker_maker
    from stream_gnb.cli.settings import load_settings
    from stream_gnb.kafka.errors import ClientError
    from stream_gnb.kafka.reset import reset
    from stream_gnb.service.logs import logging_to_stderr

    settings = load_settings(options)
    settings = replace(settings, serve=replace(settings.serve, warm_start=model))
    group = settings.kafka.group_id
    save_to = save_to or _new_file_for(group)
    if save_to.exists():
        raise InvalidSetting(f"{click.format_filename(save_to)} exists. Give `save_to` a new file.")
    has_field_settings = not settings.given.isdisjoint(settings.events.__struct_fields__)
    with logging_to_stderr(settings.monitoring, reword=as_flags):
        try:
            new, plan = reset(
                worker_maker(settings)().settings, save_to, has_field_settings=has_field_settings
            )
        except ClientError as error:
            raise StreamGNBError(
                f"The reset broke off, done whole or not at all ({error}). Run it again."
            ) from error

    kind = "calibrated" if new.calibrated else "plain"
    learned = (
        f"that has learned a weight of {sum(new.class_counts.values()):,.0f}"
        if new.classes
        else "that is empty"
    )
    click.echo(f"Saved the old model to {click.format_filename(save_to)}.", err=True)
    click.echo(f"The group {quoted(group)} now has a {kind} model {learned}.", err=True)
    for line in plan.describe() if plan else [_NO_PLAN]:
        click.echo(f"Plan: {as_flags(line)}", err=True)


def _new_file_for(group: str) -> Path:
    moment = datetime.now(UTC).isoformat(timespec="milliseconds").removesuffix("+00:00")
    return Path(re.sub(r"[^\w.-]", "-", f"{group}-{moment}.gnb"))
