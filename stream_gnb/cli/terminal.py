"""Tables on stdout, and progress on stderr."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click
from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TimeElapsedColumn
from rich.table import Column, Table

from stream_gnb.cli.flags import as_flags
from stream_gnb.errors import printable
from stream_gnb.service.logs import logging_to_stderr

if TYPE_CHECKING:
    from stream_gnb.evaluation import wording


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], figures: range) -> None:
    """The columns numbered in `figures` align to the right."""
    columns = [
        Column(heading, justify="right" if number in figures else "left")
        for number, heading in enumerate(headings)
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for row in rows:
        table.add_row(*map(printable, row))
    # Wider than any table: on a narrow terminal a wrapped line is better than a figure cut short.
    Console(width=10_000, markup=False, emoji=False, highlight=False).print(table)


def print_tables(headline: str, tables: Iterable["wording.Table"]) -> None:
    click.echo(headline)
    for table in tables:
        click.echo(f"\n{table.title}\n" if table.title else "")
        print_table(table.headings, table.rows, table.figures)
        if table.notes:
            click.echo("\n" + "\n".join(table.notes))


@contextmanager
def showing_progress() -> Iterator[Progress]:
    """Progress bars if stderr is a terminal, with log lines above them."""
    console = Console(stderr=True, markup=False, emoji=False, highlight=False)
    columns = ("{task.description}", BarColumn(), "{task.completed:,} rows", TimeElapsedColumn())
    progress = Progress(
        *columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    )
    with progress, logging_to_stderr(reword=as_flags):
        yield progress
