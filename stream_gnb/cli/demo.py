"""`stream-gnb demo`"""

from collections import Counter
from functools import partial
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from stream_gnb.evaluation.race import Finish, Racer


@click.command("demo")
@click.option("--kafka", is_flag=True, help="Also go through a local Apache Kafka. Needs Java and Maven.")
def command(kafka: bool) -> None:
    """Watch the model learn a real data set, beside River's GaussianNB.

    The data ships with River, so none is downloaded. With --kafka, a temporary broker starts on 127.0.0.1,
    a worker serves the same rows from a topic, and its predictions are read back.

    \b
    Example:
      stream-gnb demo
      stream-gnb demo --kafka
    """
    from river.datasets import Shuttle

    from stream_gnb.cli.terminal import showing_progress

    racers, samples = _racers(kafka), list(Shuttle())
    click.echo(f"Statlog Shuttle (UCI): {len(samples):,} sensor readings, normal or anomalous.")
    click.echo("Each row is predicted, and then its label is learned.\n")
    with showing_progress() as progress:
        finishes = {
            name: race(samples, partial(progress.advance, progress.add_task(name, total=len(samples))))
            for name, race in racers.items()
        }
    _print_results(finishes)

    majority = max(Counter(label for _, label in samples).values()) / len(samples)
    click.echo(f'\nAlways answering "normal" would score {majority:.2%}.')
    click.echo("Timed just now, from memory: stream-gnb in batches, River a row at a time.")
    if kafka:
        click.echo("On Kafka: one exactly-once worker, from its start to its last commit.")
    click.echo("Try your own data: stream-gnb compare FILE --label COLUMN")


def _racers(kafka: bool) -> "dict[str, Racer]":
    from stream_gnb.evaluation.race import race_ours, race_river
    from stream_gnb.evaluation.wording import TITLES

    racers: dict[str, Racer] = {
        TITLES["default"]: partial(race_ours, adaptive=False),
        TITLES["adaptive"]: partial(race_ours, adaptive=True),
        TITLES["river"]: race_river,
    }
    if kafka:
        from stream_gnb.cli.demo_kafka import race_on_kafka
        from stream_gnb.local.jvm import kafka_jars
        from stream_gnb.service.logs import logging_to_stderr

        with logging_to_stderr():
            kafka_jars()  # Without Java or Maven, say so before anything else.
        racers["stream-gnb on Kafka"] = race_on_kafka
    return racers


def _print_results(finishes: "dict[str, Finish]") -> None:
    from stream_gnb.cli.terminal import print_table
    from stream_gnb.evaluation.wording import TITLES

    river = finishes[TITLES["river"]]
    ratios = {
        name: f"{river.seconds / finishes[name].seconds:,.0f}x"
        for name in TITLES.values()
        if name in finishes
    }
    rows = [
        (name, f"{finish.accuracy:.2%}", f"{finish.rows / finish.seconds:,.0f}", ratios.get(name, ""))
        for name, finish in finishes.items()
    ]
    print_table(["Model", "Accuracy", "Rows/s", "Times River's"], rows, figures=range(1, 4))
