"""What `run`, `send` and `compare` share: the reader's flags, the printed plan, and reports of bad rows."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from stream_gnb.cli.flags import as_flags
from stream_gnb.cli.options import (
    categorical_option,
    config_option,
    late_label_options,
    mapping_options,
    together,
)
from stream_gnb.errors import quoted

if TYPE_CHECKING:
    from stream_gnb.files import Reader
    from stream_gnb.formats.records import Reject
    from stream_gnb.model import StreamingGNB
    from stream_gnb.plan import Batch
    from stream_gnb.stream import LateLabels

SOME_ROWS_REJECTED = 3  # The exit status. click takes 1 for an error and 2 for a wrong flag.
_ENDLESS_WAIT_SECONDS = 1e12
_MOST_UNUSED_NOTICES = 10

reader_options = together(
    click.argument("file", type=click.Path(dir_okay=False, allow_dash=True)),
    config_option,
    mapping_options,
    categorical_option,
    click.option("--time", metavar="NAME", help="The column or dotted path of a row's time."),
    click.option(
        "--time-format", metavar="FORMAT", help="A unit, such as ms, or a format, such as %d/%m/%Y."
    ),
    click.option(
        "--format", type=click.Choice(["csv", "jsonl", "arff", "parquet"]), help="[default: by the content]"
    ),
    click.option("--separator", metavar="CHAR", help="Between fields; may be 'tab'. [default: found]"),
    click.option("--header/--no-header", default=None, help="Whether columns have names. [default: found]"),
    click.option("--encoding", default="utf-8", metavar="NAME", help="Such as cp1252. [default: utf-8]"),
)

replay_options = together(
    click.option(
        "--delay", type=click.IntRange(0), default=0, metavar="N", help="Hold each label back for N rows."
    ),
    late_label_options,
)


@contextmanager
def open_input(
    options: Mapping[str, Any], model: "StreamingGNB | None" = None, **needs: Any
) -> Iterator["Reader"]:
    """Open the file of `reader_options`, and print its plan.

    The plan of a saved `model` wins over any guess. `needs` are further fields of `ReadOptions`.
    """
    from stream_gnb.cli.settings import load_settings
    from stream_gnb.files import ReadOptions, read_file
    from stream_gnb.plan import Plan

    settings = load_settings(options)
    read_options = ReadOptions(
        **{name: options[name] for name in ("format", "encoding", "header")},
        separator={"tab": "\t", "\\t": "\t"}.get(options["separator"], options["separator"]),
        categorical=settings.model.categorical,
        # Only a command that can replay late labels has a delay. One above 0 overrides the wait.
        waits_for_labels=options.get("delay") == 0 and settings.labels.wait_seconds is not None,
        **needs,
    )
    saved = Plan.of(model) if model else None
    with read_file(options["file"], settings.events, read_options, saved) as reader:
        click.echo(as_flags("\n".join(reader.description)), err=True)
        reader.batches = _with_warnings(reader.batches, reader, model)
        yield reader


def late_labels_for(reader: "Reader", options: Mapping[str, Any]) -> "LateLabels":
    """What `Replay` takes beside the delay, for a command that has `replay_options`."""
    from msgspec.structs import replace

    from stream_gnb.cli.settings import load_settings

    labels = load_settings(options).labels
    if options["delay"] and options["label_wait_seconds"] is None:
        return replace(labels, wait_seconds=None, default=None)  # The flag overrides a settings file.
    if labels.wait_seconds is None and reader.has_late_labels:
        click.echo("  late labels: each is waited for until the file ends", err=True)
        return replace(labels, wait_seconds=_ENDLESS_WAIT_SECONDS)
    if labels.wait_seconds is not None and reader.plan.time_style is None:
        click.echo("  late labels: there is no --time, so every wait ends with the file", err=True)
    return labels


def _with_warnings(
    batches: Iterator["Batch"], reader: "Reader", model: "StreamingGNB | None"
) -> Iterator["Batch"]:
    from stream_gnb.plan import Lookalikes, Role

    lookalikes, unused = Lookalikes(reader.plan.column(Role.LABEL), reader.plan.missing), set[str]()
    if model:
        lookalikes.remember(model)
    for batch in batches:
        for line, notice in lookalikes.notices(batch):
            click.echo(f"Warning: {reader.name}, line {line}: {as_flags(notice)}", err=True)
        for name in batch.unused:
            if name not in unused and len(unused) < _MOST_UNUSED_NOTICES:
                unused.add(name)
                reason = "the first rows have no value for it, and it is no plain number"
                click.echo(f"Warning: {reader.name}: {quoted(name)} is not used: {reason}.", err=True)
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
