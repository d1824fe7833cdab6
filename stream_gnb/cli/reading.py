"""What `run`, `send` and `compare` share: the reader's flags, the printed plan, and reports of bad rows."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from stream_gnb.cli.flags import as_flags
from stream_gnb.cli.options import categorical_option, config_option, mapping_options, together

if TYPE_CHECKING:
    from stream_gnb.events import Batch, Reject
    from stream_gnb.files import Lookalikes, Reader
    from stream_gnb.model import StreamingGNB

SOME_ROWS_REJECTED = 3  # The exit status. click takes 1 for an error and 2 for a wrong flag.

reader_options = together(
    click.argument("file", type=click.Path(dir_okay=False, allow_dash=True)),
    config_option,
    mapping_options,
    categorical_option,
    click.option("--numeric", multiple=True, metavar="NAME", help="Use this column as a number. Repeatable."),
    click.option("--time", metavar="NAME", help="The column or dotted path of a row's time."),
    click.option(
        "--time-format", metavar="FORMAT", help="A unit, such as ms, or a format, such as %d/%m/%Y."
    ),
    click.option(
        "--format", type=click.Choice(["csv", "jsonl", "parquet"]), help="[default: by the content]"
    ),
    click.option("--separator", metavar="CHAR", help="Between fields; may be 'tab'. [default: found]"),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark. [default: found]"),
    click.option("--header/--no-header", default=None, help="Whether columns have names. [default: found]"),
    click.option("--encoding", default="utf-8", metavar="NAME", help="Such as cp1252. [default: utf-8]"),
)


@contextmanager
def open_input(
    options: Mapping[str, Any], model: "StreamingGNB | None" = None, **needs: Any
) -> Iterator["Reader"]:
    """Open the file of `reader_options`, and print its plan.

    The plan of a saved `model` wins over any guess. `needs` are further fields of `ReadOptions`.
    """
    from stream_gnb.cli.settings import load_settings
    from stream_gnb.files import Lookalikes, Plan, ReadOptions, Role, read_file

    settings = load_settings(options)
    read_options = ReadOptions(
        **{
            name: options[name]
            for name in ("format", "encoding", "header", "decimal", "time_format", "numeric")
        },
        separator={"tab": "\t", "\\t": "\t"}.get(options["separator"], options["separator"]),
        categorical=settings.model.categorical,
        **needs,
    )
    with read_file(
        options["file"], settings.events, read_options, Plan.of(model) if model else None
    ) as reader:
        click.echo("\n".join(reader.description), err=True)
        lookalikes = Lookalikes(reader.plan.column(Role.LABEL), settings.events.missing)
        if model:
            lookalikes.remember(model)
        reader.batches = _with_notices(reader.batches, lookalikes, reader.name)
        yield reader


def _with_notices(batches: Iterator["Batch"], lookalikes: "Lookalikes", name: str) -> Iterator["Batch"]:
    for batch in batches:
        for line, notice in lookalikes.notices(batch):
            click.echo(f"Warning: {name}, line {line}: {notice}", err=True)
        yield batch


class RejectLog:
    """Reports every bad row on stderr."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.count = 0

    def report(self, rejects: Sequence["Reject"]) -> None:
        if rejects:
            self.count += len(rejects)
            lines = (f"{self._name}, line {r.position}: {as_flags(r.reason)}" for r in rejects)
            click.echo("\n".join(lines), err=True)
