"""What `compare` and `status` share: their flags, the JSON and the report."""

import json
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stream_gnb.cli.options import together
from stream_gnb.errors import InvalidSetting

if TYPE_CHECKING:
    from stream_gnb.evaluation.report import Report

score_options = together(
    click.option(
        "--positive",
        metavar="CLASS",
        help="The class to judge by. [default: the threshold's, or the rarer of two]",
    ),
    click.option("--json", "as_json", is_flag=True, help="Print JSON in place of the tables."),
    click.option(
        "--report",
        type=click.Path(dir_okay=False, writable=True, path_type=Path),
        help="Also write an HTML file with charts. Needs stream-gnb[report].",
    ),
)


def check_report(report: Path | None, *inputs: Path | None) -> None:
    """Call it before the work, so that a missing extra or a wrong path wastes no time."""
    if report is None:
        return
    import_module("stream_gnb.evaluation.report")
    if not report.parent.is_dir():
        raise InvalidSetting(f"There is no folder {report.parent}. Make it, or give --report another path.")
    if report.exists() and any(path and path.exists() and report.samefile(path) for path in inputs):
        raise InvalidSetting("The report would overwrite the input. Give --report another path.")


def write_report(path: Path, report: "Report") -> None:
    from stream_gnb.atomic import write_atomically
    from stream_gnb.evaluation.report import render_report

    write_atomically(path, render_report(report).encode())
    click.echo(f"Wrote {click.format_filename(path)}.", err=True)


def print_json(summary: dict[str, Any]) -> None:
    import msgspec

    # msgspec knows our types, and json escapes every character that a terminal might obey.
    click.echo(json.dumps(json.loads(msgspec.json.encode(summary)), indent=2))
