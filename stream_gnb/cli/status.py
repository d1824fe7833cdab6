"""`stream-gnb status`: how a running or stopped group is doing."""

from pathlib import Path
from typing import Any

import click

from stream_gnb.cli.options import config_option, connection_options, group_options
from stream_gnb.cli.scores import check_report, print_json, score_options, write_report


@click.command("status")
@score_options
@config_option
@connection_options
@group_options
def command(positive: str | None, as_json: bool, report: Path | None, **options: Any) -> None:
    """Show a running or stopped group: its lag, counts, quality and features.

    Quality is that of the published predictions whose labels have come. A feature that has vanished,
    appeared or changed its unit is warned of, also with no labels. Only the connection and the group
    are needed, and nothing is written to Kafka.

    \b
    Example:
      stream-gnb status --bootstrap-servers 127.0.0.1:9092 --group-id fraud --report fraud.html
    """
    check_report(report, options["config"])
    from stream_gnb.cli.flags import as_flags
    from stream_gnb.cli.group_status import GroupStatus
    from stream_gnb.cli.settings import load_settings
    from stream_gnb.cli.terminal import print_tables
    from stream_gnb.kafka.lag import read_activity
    from stream_gnb.kafka.state import read_state
    from stream_gnb.service.logs import logging_to_stderr

    settings = load_settings(options)
    with logging_to_stderr(settings.monitoring, reword=as_flags):
        state = read_state(settings.kafka)
        status = GroupStatus(state, read_activity(settings.kafka, state), positive)
    if report:
        from stream_gnb.evaluation.report import Report

        opening, cards = (status.group, status.headline(), status.tables()), status.cards
        write_report(report, Report(*opening, cards, cards, status.positive, status.threshold))
    if as_json:
        print_json(status.summary())
    else:
        print_tables(status.headline(), [*status.tables(), *status.threshold_tables()])
