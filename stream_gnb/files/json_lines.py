"""Read JSON Lines through the decoder that reads a topic.

Flat records get a plan, as a table does. Events, which say where their features are, are read by the
mapping alone, so that a file and a topic give the same predictions.
"""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np
import polars as pl
from msgspec import structs

from stream_gnb.errors import listed, quoted
from stream_gnb.events import MOST_RECORD_BYTES, Batch, Decoder, EventMapping, Records
from stream_gnb.events.features import DEEPEST_NESTING
from stream_gnb.files.chunk import Reading
from stream_gnb.files.names import respelled
from stream_gnb.files.options import ReadOptions, UnreadableFile
from stream_gnb.files.plan import FEATURE_ROLES, SAMPLE_ROWS, SINGLE_ROLES, Plan, make_plan
from stream_gnb.files.roles import Role, guess_roles, tidy_cells
from stream_gnb.files.source import Block
from stream_gnb.files.times import UNITS, find_time_unit
from stream_gnb.model import LONGEST_NAME, MOST_FEATURES

_RECORDS_PER_BATCH = 4_096  # Parsed objects take ten times the memory of their text.


def read_json_lines(
    head: str,
    blocks: Iterator[Block],
    mapping: EventMapping,
    options: ReadOptions,
    saved: Plan | None,
    *,
    whole_sample: bool,
) -> Reading:
    """`whole_sample` is False on a pipe that has brought only its first few records."""
    documents = dict(islice(_documents(head), SAMPLE_ROWS))
    are_events = bool(mapping.features) or any(
        isinstance(d.get("features"), dict | list) for d in documents.values()
    )
    cells, guesses = _guesses(documents, mapping)
    paths = list(guesses)
    root = f"{mapping.features or 'features'}." if are_events else ""
    spelt = list(dict.fromkeys(path.removeprefix(root) for path in paths))
    names = dict(zip(spelt, respelled(spelt, saved.roles if saved else ()), strict=True))
    present = {*paths, *names.values()}
    guesses = {} if are_events else {names[path]: role for path, role in guesses.items()}
    for name, role in saved.roles.items() if saved else ():
        if role not in SINGLE_ROLES or name in present:
            guesses.setdefault(name, role)
    plan = make_plan(guesses, mapping, options, saved, complete=False)

    label = plan.column(Role.LABEL)
    expects_label = not are_events or mapping.label != EventMapping().label
    if whole_sample and documents and expects_label and label and label not in present:
        raise UnreadableFile(
            f"No record of the first {len(documents):,} has {quoted(label)}. "
            f"Pass --label with one of these: {listed(paths, 50)}."
        )
    if options.time_format and options.time_format not in UNITS:
        raise UnreadableFile(
            f"In JSON, a time is ISO 8601 or a number. --time-format is one of {', '.join(UNITS)}."
        )
    time = plan.column(Role.TIME) if options.needs_time else None
    unit = find_time_unit(cells.filter(pl.col("column").eq_missing(time)), options.time_format)
    batches = _batches(chain([Block(head, 1)], blocks), plan, names, mapping, options, unit)
    return Reading(plan, batches, ["JSON Lines of events" if are_events else "JSON Lines"])


def _documents(text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if len(line) <= MOST_RECORD_BYTES and isinstance(document := json.loads(line), dict):
                yield number, document
        except (ValueError, RecursionError):
            continue  # The decoder reports it.


def _guesses(
    documents: dict[int, dict[str, Any]], mapping: EventMapping
) -> tuple[pl.DataFrame, dict[str, Role]]:
    cells: list[tuple[str, int, str | None]] = []
    paths: dict[str, None] = {}
    lists: dict[str, Role] = {}
    for number, document in documents.items():
        for path, value in islice(_leaves(document, "", 0), MOST_FEATURES):
            if len(path) > LONGEST_NAME or not path.isprintable() or len(paths) >= 2 * MOST_FEATURES:
                continue
            paths[path] = None
            if isinstance(value, list):
                lists[path] = Role.NESTED
            elif value is not None:
                cells.append((path, number, str(value).encode(errors="replace").decode()))
    frame = pl.DataFrame(cells, {"column": pl.String, "line": pl.Int64, "text": pl.String}, orient="row")
    frame = tidy_cells(frame, mapping.missing)
    return frame, guess_roles(frame, paths) | lists


def _leaves(document: dict[str, Any], prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    """Each value with its dotted path. A list of anything but numbers counts as one value."""
    for key, value in document.items():
        if isinstance(value, list) and not any(isinstance(item, str | dict) for item in value):
            value = dict(enumerate(value))
        if not isinstance(value, dict):
            yield f"{prefix}{key}", value
        elif depth < DEEPEST_NESTING and len(prefix) <= LONGEST_NAME:
            yield from _leaves(value, f"{prefix}{key}.", depth + 1)


def _batches(
    blocks: Iterator[Block],
    plan: Plan,
    names: dict[str, str],
    mapping: EventMapping,
    options: ReadOptions,
    time_unit: float,
) -> Iterator[Batch]:
    """`names` gives the plan's name for a path, which differs where a saved model spells it otherwise."""
    paths = {name: path for path, name in names.items()}
    roles = {paths.get(name, name): role for name, role in plan.roles.items()}
    read = [role for role in SINGLE_ROLES if role != Role.TIME or options.needs_time]
    mapping = structs.replace(
        mapping,
        **{"time": None} | {role.value: path for path, role in roles.items() if role in read},
        include=(
            *mapping.include,
            *(p for p, role in roles.items() if mapping.include and role in FEATURE_ROLES),
        ),
        ignore=(*mapping.ignore, *(p for p, role in roles.items() if role not in (*read, *FEATURE_ROLES))),
    )
    decoder = Decoder(mapping, [path for path, role in roles.items() if role == Role.CATEGORY])
    for records in chain.from_iterable(map(_records, blocks)):
        events = decoder.decode(records)
        rows = events.rows
        events.rows = replace(
            rows,
            times=None if rows.times is None else rows.times * time_unit,
            names=[names.get(str(path), path) for path in rows.names],
            categories={names.get(str(path), path): column for path, column in rows.categories.items()},
        )
        if options.keeps_lone_labels:
            events.rows.queried, events.observed = events.observed, np.ones_like(events.observed)
        yield events.batch()


def _records(block: Block) -> Iterator[Records]:
    lines = block.text.encode(errors="surrogatepass").split(b"\n")[:-1]
    for start in range(0, len(lines), _RECORDS_PER_BATCH):
        some = lines[start : start + _RECORDS_PER_BATCH]
        positions = np.arange(len(some)) + block.first_line + start
        if not all(map(bytes.strip, some)):
            positions = positions[[bool(line.strip()) for line in some]]
            some = list(filter(bytes.strip, some))
        if some:
            yield Records(some, positions)
