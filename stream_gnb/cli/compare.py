"""`stream-gnb compare`"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stream_gnb.cli.reading import SOME_ROWS_REJECTED, RejectLog, open_input, reader_options
from stream_gnb.errors import InvalidSetting

if TYPE_CHECKING:
    from stream_gnb.evaluation.comparison import Comparison


@click.command("compare")
@reader_options
@click.option(
    "--delay", type=click.IntRange(0), default=0, metavar="N", help="Hold each label back for N rows."
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of the table.")
@click.option(
    "--report",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Also write an HTML file with charts. Needs stream-gnb[report].",
)
def command(delay: int, as_json: bool, report: Path | None, **options: Any) -> None:
    """Score this model beside River's on your own file.

    Each row is predicted and then learned by the default model, the adaptive one, River's GaussianNB,
    and two baselines: the majority class, and the last known label. A bad row is reported, is left out
    for every model, and makes the exit status 3.

    \b
    Example:
      stream-gnb compare payments.csv --label fraud --delay 100 --report payments.html
    """
    if report:
        # Before the work, so that a missing extra or a wrong path wastes no time.
        from stream_gnb.evaluation.report import render_report

        _check_report_path(report, Path(options["file"]), options["config"])
    from stream_gnb.atomic import write_atomically

    comparison = _compare(options, delay)
    (_print_json if as_json else _print_table)(comparison)
    if report:
        write_atomically(report, render_report(comparison).encode())
        click.echo(f"Wrote {report}.", err=True)
    if comparison.rows_rejected:
        sys.exit(SOME_ROWS_REJECTED)


def _check_report_path(report: Path, *inputs: Path | None) -> None:
    if not report.parent.is_dir():
        raise InvalidSetting(f"There is no folder {report.parent}. Make it, or give --report another path.")
    if report.exists() and any(path and path.exists() and report.samefile(path) for path in inputs):
        raise InvalidSetting("The report would overwrite the input. Give --report another path.")


def _compare(options: dict[str, Any], delay: int) -> "Comparison":
    from stream_gnb.cli.settings import load_settings
    from stream_gnb.cli.terminal import showing_progress
    from stream_gnb.evaluation.comparison import Comparison

    with open_input(options, needs_label=True) as reader, showing_progress() as progress:
        comparison = Comparison(reader.name, reader.plan.categorical, delay, load_settings(options).events)
        rejects, task = RejectLog(reader.name), progress.add_task("Comparing", total=None)
        for rejected in comparison.run(reader):
            if rejected:
                progress.stop()  # click writes past the bar, and would garble it.
                rejects.report(rejected)
                progress.start()
            progress.update(task, completed=comparison.rows_labelled)
    return comparison


def _print_table(comparison: "Comparison") -> None:
    from stream_gnb.cli.terminal import print_table
    from stream_gnb.evaluation.wording import HEADINGS, cells, headline, notes

    click.echo(headline(comparison) + "\n")
    print_table(HEADINGS, map(cells, comparison.scores()), figures=range(1, 5))
    click.echo("\n" + "\n".join(notes(comparison)))


def _print_json(comparison: "Comparison") -> None:
    import msgspec

    fields = (
        "source",
        "delay",
        "rows_scored",
        "rows_labelled",
        "rows_unlabelled",
        "rows_rejected",
        "classes",
    )
    summary = {field: getattr(comparison, field) for field in fields}
    summary |= {"categorical": comparison.categorical, "models": comparison.scores()}
    click.echo(msgspec.json.format(msgspec.json.encode(summary)))
