"""`stream-gnb merge`"""

from itertools import combinations
from pathlib import Path

import click

from stream_gnb.errors import IncompatibleModels


@click.command("merge")
@click.argument(
    "models", metavar="MODEL...", nargs=-1, required=True, type=click.Path(dir_okay=False, path_type=Path)
)
@click.option("--output", required=True, type=click.Path(dir_okay=False), help="The model file to write.")
def command(models: tuple[Path, ...], output: str) -> None:
    """Join models into one that has learned all their rows.

    Counts, means and variances merge exactly, and trust is averaged. Models that do not fit together are
    refused, with the reason, and nothing is written.

    \b
    Example:
      stream-gnb merge north.gnb south.gnb --output all.gnb
    """
    from stream_gnb.model import StreamingGNB

    for one, other in combinations(models, 2):
        if one.samefile(other):
            raise IncompatibleModels(f"{other} is given twice, so its rows would count twice. Name it once.")
    merged = StreamingGNB.load(models[0])
    for path in models[1:]:
        model = StreamingGNB.load(path)
        if merged.features and model.features and set(merged.features).isdisjoint(model.features):
            click.echo(
                f"Warning: {path} shares no feature with the models before it. Check its names.", err=True
            )
        try:
            merged = merged.merge(model)
        except IncompatibleModels as error:
            raise IncompatibleModels(f"{models[0]} and {path}: {error}") from None
    merged.save(output)
    click.echo(
        f"Wrote {output}: {sum(merged.class_counts.values()):,.0f} rows, "
        f"{len(merged.classes):,} classes, {len(merged.features):,} features.",
        err=True,
    )
    if merged.adaptive:
        click.echo("Only the long memories merge. The short ones start afresh.", err=True)
