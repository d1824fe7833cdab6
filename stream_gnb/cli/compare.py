"""`stream-gnb compare`"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stream_gnb.cli.options import threshold_option
from stream_gnb.cli.reading import (
    SOME_ROWS_REJECTED,
    RejectLog,
    late_labels_for,
    open_input,
    reader_options,
    replay_options,
)
from stream_gnb.cli.scores import check_report, print_json, score_options, write_report

if TYPE_CHECKING:
    from stream_gnb.evaluation.comparison import Comparison
    from stream_gnb.evaluation.report import Report


@click.command("compare")
@reader_options
@replay_options
@threshold_option
@click.option("--peers", is_flag=True, help="Add River's linear model, tree and forest, which are slower.")
@score_options
def command(peers: bool, positive: str | None, as_json: bool, report: Path | None, **options: Any) -> None:
    """Score this model beside River's on your own file, and choose a threshold.

    Each row is predicted and then learned by the default model, the adaptive and the plain one, River's
    GaussianNB, and two baselines: the majority class, and the last known label. A bad row is reported,
    is left out for every model, and makes the exit status 3.

    \b
    Example:
      stream-gnb compare payments.csv --label fraud --delay 100 --report payments.html
    """
    check_report(report, Path(options["file"]), options["config"])
    comparison = _compare(options, peers, positive)
    if report:  # First, because `| head` ends the command while it prints.
        write_report(report, _report(comparison))
    (_print_json if as_json else _print_tables)(comparison)
    if comparison.rows_rejected:
        sys.exit(SOME_ROWS_REJECTED)


def _compare(options: dict[str, Any], peers: bool, positive: str | None) -> "Comparison":
    from stream_gnb.cli.settings import load_settings
    from stream_gnb.cli.terminal import showing_progress
    from stream_gnb.evaluation.comparison import USUAL, WITH_PEERS, Comparison

    settings = load_settings(options)
    with open_input(options, needs_label=True) as reader, showing_progress() as progress:
        comparison = Comparison(
            reader.name,
            WITH_PEERS if peers else USUAL,
            plan=reader.plan,
            categorical=reader.plan.categorical,
            delay=options["delay"],
            late_labels=late_labels_for(reader, options),
            positive=positive,
            threshold=settings.model.parsed_threshold(),
        )
        rejects, task = RejectLog(reader.name), progress.add_task("Comparing", total=None)
        for rejected in comparison.run(reader):
            if rejected:
                progress.stop()  # click writes past the bar, and would garble it.
                rejects.report(rejected)
                progress.start()
            progress.update(task, completed=comparison.counts.predicted)
    return comparison


def _print_tables(comparison: "Comparison") -> None:
    from stream_gnb.cli.terminal import print_tables
    from stream_gnb.evaluation.verdict import TITLES, headline, score_table
    from stream_gnb.evaluation.wording import threshold_table

    tables = [score_table(comparison)]
    if (positive := comparison.positive) is not None and (rows := comparison.thresholds("default")):
        tables.append(threshold_table(positive, rows, TITLES["default"]))
    print_tables(headline(comparison), tables)


def _print_json(comparison: "Comparison") -> None:
    print_json(
        {
            "source": comparison.source,
            "delay": comparison.delay,
            "rows_scored": comparison.card.rows,
            "rows_labelled": comparison.counts.learned,
            "rows_unlabelled": comparison.rows_unlabelled,
            "rows_rejected": comparison.rows_rejected,
            "classes": comparison.classes,
            "categorical": comparison.categorical,
            "positive": comparison.positive,
            "best_of_river": comparison.best_of_river,
            "models": comparison.scores(),
            "thresholds": comparison.thresholds("default"),
        }
    )


def _report(comparison: "Comparison") -> "Report":
    from stream_gnb.evaluation.contenders import BASELINES
    from stream_gnb.evaluation.report import Report
    from stream_gnb.evaluation.verdict import TITLES, headline, score_table

    timelines = comparison.timelines
    models = {TITLES[name]: name for name in timelines if name not in BASELINES}
    return Report(
        Path(comparison.source).name,
        headline(comparison),
        [score_table(comparison)],
        cards={title: timelines[name].whole for title, name in models.items()},
        threshold_cards={title: comparison.threshold_card(name) for title, name in models.items()},
        positive=comparison.positive,
        threshold=comparison.threshold,
        models={title: timelines[name] for title, name in models.items()},
        baselines={TITLES[name]: timelines[name] for name in BASELINES},
    )
