"""`stream-gnb demo`"""

from functools import partial
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from stream_gnb.evaluation.comparison import Comparison
    from stream_gnb.plan.batch import Batch
    from stream_gnb.stream.scorecard import Quality

Samples = list[tuple[dict[Any, Any], Any]]
ROWS = 10_000  # River's models take seconds for these, and the whole set would keep a newcomer waiting.
COLUMNS = ("Avg prec.", "Precision", "Recall", "Log loss", "Accuracy")


@click.command("demo")
@click.option("--kafka", is_flag=True, help="Also go through a local Apache Kafka. Needs Java and Maven.")
def command(kafka: bool) -> None:
    """Watch the model learn a real data set, beside four of River's.

    The data ships with River, so none is downloaded. With --kafka, a temporary broker starts on 127.0.0.1,
    a worker serves the same rows from a topic, and its predictions are read back.

    \b
    Example:
      stream-gnb demo
      stream-gnb demo --kafka
    """
    from stream_gnb.cli.terminal import showing_progress

    if kafka:
        from stream_gnb.cli.demo_kafka import race_on_kafka
        from stream_gnb.local.jvm import kafka_jars

        with showing_progress():
            kafka_jars()  # Without Java or Maven, say so before anything else.
    click.echo("Statlog Shuttle (UCI): sensor readings, of which a few are anomalies.")
    click.echo("Each row is predicted, and then its label is learned.\n")
    with showing_progress() as progress:
        task = progress.add_task("Five models", total=None)
        from river.datasets import Shuttle

        from stream_gnb.evaluation.comparison import Comparison
        from stream_gnb.evaluation.contenders import RIVERS

        samples = list(Shuttle())
        comparison = Comparison("Shuttle", ["default", *RIVERS])
        for _ in comparison.run([_batch(samples[:ROWS])]):
            progress.update(task, completed=comparison.counts.predicted, total=ROWS)
        on_kafka = None
        if kafka:
            task = progress.add_task("On Kafka", total=len(samples))
            card, seconds = race_on_kafka(samples, ROWS, partial(progress.advance, task))
            on_kafka = card.quality(), len(samples) / seconds
    _print_results(comparison, on_kafka)


def _batch(samples: Samples) -> "Batch":
    import numpy as np

    from stream_gnb.model import Coded, Rows
    from stream_gnb.plan.batch import Batch

    features, labels = zip(*samples, strict=True)
    rows = Rows(list(features[0]), np.array([list(x.values()) for x in features]), labels=Coded.of(labels))
    return Batch(rows, np.arange(len(rows)), np.zeros(len(rows), np.int8))


def _print_results(comparison: "Comparison", on_kafka: "tuple[Quality | None, float] | None") -> None:
    from stream_gnb.cli.terminal import print_table
    from stream_gnb.evaluation.verdict import TITLES, three_digits
    from stream_gnb.evaluation.wording import quality_columns

    def row(title: str, quality: "Quality", rows_per_second: float) -> list[str]:
        cells = quality_columns(quality, rare=True)
        return [title, *(cells[heading] for heading in COLUMNS), three_digits(rows_per_second)]

    qualities, speed = comparison.qualities, comparison.rows_per_second
    rows = [row(TITLES[name], quality, speed(name)) for name, quality in qualities.items()]
    if on_kafka and on_kafka[0]:
        rows.insert(1, row("stream-gnb on Kafka", on_kafka[0], on_kafka[1]))
    print_table(["Model", *COLUMNS, "Rows/s"], rows, figures=range(1, len(COLUMNS) + 2))

    card, best = comparison.card, comparison.best_of_river
    usual = max(card.class_rows.values()) / card.rows
    click.echo(
        f'\nOf these {comparison.counts.predicted:,} rows, always answering "normal" gets {usual:.2%}.'
    )
    click.echo("So look at average precision: how well a model ranks the anomalies, from 0 to 1.")
    ours, theirs = (qualities[name].average_precision for name in ("default", best))
    click.echo(
        f"The best of River's is {TITLES[best]}, with {theirs:.3f}. "
        f"stream-gnb has {ours:.3f}, at {speed('default') / speed(best):,.0f} times the speed."
    )
    click.echo("Timed just now, from memory: stream-gnb in batches, River a row at a time.")
    if on_kafka:
        click.echo("On Kafka: one exactly-once worker over the whole set, from its start to its last commit.")
    click.echo("Try your own data: stream-gnb compare FILE --label COLUMN --peers")
