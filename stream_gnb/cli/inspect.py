"""`stream-gnb inspect`"""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from stream_gnb.errors import printable, quoted

if TYPE_CHECKING:
    from stream_gnb.evaluation.description import Description, Feature

BEST = 5
COMMONEST = 3


@click.command("inspect")
@click.argument("model", type=click.Path(dir_okay=False))
@click.option(
    "--top", type=click.IntRange(1), default=20, show_default=True, metavar="N", help="Features in the table."
)
@click.option("--json", "as_json", is_flag=True, help="Print every feature, as JSON.")
def command(model: str, top: int, as_json: bool) -> None:
    """Show what a saved model has learned.

    Lists its classes, then its features from the one that separates the classes best, with each
    class's count, mean and deviation.

    \b
    Example:
      stream-gnb inspect payments.gnb
    """
    import msgspec

    from stream_gnb.evaluation.description import describe
    from stream_gnb.model import StreamingGNB

    description = describe(StreamingGNB.load(model))
    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(description)))
        return
    settings = msgspec.structs.asdict(description.settings)
    click.echo("Settings: " + ", ".join(f"{name}={quoted(value)}" for name, value in settings.items()))
    if description.clock:
        unit = "rows" if description.clock == "rows" else "units of time (seconds, from a file or Kafka)"
        click.echo(f"The half-life is in {unit}. Counts are what is left after forgetting.")
    if description.settings.adaptive:
        click.echo("The figures are those of the long memory, which holds every row.")
    if total := sum(c.count for c in description.classes):
        _print_learned(description, total, top)
    else:
        click.echo("The model has learned nothing yet.")


def _print_learned(description: "Description", total: float, top: int) -> None:
    from stream_gnb.cli.terminal import print_table

    click.echo()
    classes = [(c.label, _count(c.count), f"{c.count / total:.1%}") for c in description.classes]
    print_table(["Class", "Count", "Share"], classes, figures=range(1, 3))

    best = [f"{printable(f.name)} ({f.separation:.2f})" for f in description.features[:BEST] if f.separation]
    click.echo(f"\nBest at separating the classes, from 0 to 1: {', '.join(best) or 'none'}")
    shown = description.features[:top]
    if numbers := [row for feature in shown if not feature.categorical for row in _rows(feature)]:
        click.echo()
        print_table(["Feature", "Class", "Separation", "Count", "Mean", "Deviation"], numbers, range(2, 6))
    if categories := [row for feature in shown if feature.categorical for row in _rows(feature)]:
        click.echo()
        print_table(["Category", "Class", "Separation", "Count", "Commonest values"], categories, range(2, 4))
    if (count := len(description.features)) > top:
        click.echo(
            f"\nThese are the best {top:,} of {count:,} features. For all, pass --top {count} or --json."
        )


def _rows(feature: "Feature") -> Iterator[list[object]]:
    from stream_gnb.evaluation.description import Tally

    name, separation = feature.name, f"{feature.separation:.3f}"
    for cell in feature.classes:
        if isinstance(cell, Tally):
            shares = [f"{quoted(value)} {n / cell.count:.0%}" for value, n in cell.values[:COMMONEST] if n]
            figures = [", ".join(shares)]
        else:
            figures = ["-" if math.isnan(x) else f"{x:.6g}" for x in (cell.mean, cell.deviation)]
        yield [name, cell.label, separation, _count(cell.count), *figures]
        name = separation = ""


def _count(weight: float) -> str:
    return f"{weight:,.0f}" if weight >= 1000 else f"{weight:.4g}"
