"""However a table is saved or typed, it gives the probabilities that the Python API gives."""

import gzip

import pandas as pd
import pytest

from tests.files.running import HEADER, as_text, by_hand, payments, stream_gnb

ROWS = payments()
TABLE = [HEADER, *ROWS]
CLEAN = as_text(TABLE)
EXPECTED = by_hand(ROWS)
FRAME = pd.DataFrame(ROWS, columns=HEADER)


def amounts(spell, separator=";"):
    return as_text([HEADER, *([spell(amount), *rest] for amount, *rest in ROWS)], separator)


def with_column(name, value):
    return as_text([[name, *HEADER], *([value(place), *row] for place, row in enumerate(ROWS))])


def german(amount):
    return f"{amount:,}".translate(str.maketrans(",.", ".,"))


SPELLINGS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no final line end": CLEAN.rstrip(),
    "gzip": gzip.compress(CLEAN.encode()),
    "tabs": as_text(TABLE, "\t"),
    "bars": as_text(TABLE, "|"),
    "single spaces": as_text(TABLE, " "),
    "aligned with spaces": as_text(([f"{cell:>12}" for cell in row] for row in TABLE), " "),
    "aligned, with decimal commas": as_text(([f"{cell!s:14}" for cell in row] for row in TABLE), "").replace(
        ".", ","
    ),
    "aligned, with a tab and quotes": "".join(f'{a}   {n}\t"{c} x"  {y}\n' for a, n, c, y in TABLE),
    "aligned under names of two words": as_text(TABLE, "  ").replace("item_count", "item count"),
    "a printed data frame": FRAME.to_string(),
    "aligned under a comment": "# " + as_text(TABLE, "  "),
    "semicolons": as_text(TABLE, ";"),
    "decimal commas": as_text(TABLE, ";").replace(".", ","),
    "decimal commas and tabs": as_text(TABLE, "\t").replace(".", ","),
    "decimal commas in quotes": amounts(lambda amount: f'"{amount}"'.replace(".", ","), ","),
    "thousands with commas": amounts(lambda amount: f'"{amount:,}"', ","),
    "thousands with points": amounts(german),
    "thousands with spaces": amounts(lambda amount: german(amount).replace(".", "\xa0")),
    "currency": amounts(lambda amount: f"{german(amount)} €"),
    "exponents": amounts(lambda amount: f"{amount:E}"),
    "spaces after separators": as_text(TABLE, ", "),
    "spaces around separators": as_text(TABLE, " , "),
    "all in quotes": as_text([f'"{cell}"' for cell in row] for row in TABLE),
    "quotes and spaces": as_text(([f'"{cell}"' for cell in row] for row in TABLE), " , "),
    "title": "Payments, by label, 2024\n\n" + CLEAN,
    "title with a stray quote": '"Payments\n' + CLEAN,
    "padded title": "Payments,,,\nExported,2024,,\n,,,\n" + CLEAN,
    "group names above the header": "order,order,customer,outcome\n" + CLEAN,
    "line that names the separator": "sep=:\n" + as_text(TABLE, ":"),
    "empty rows": "\n\n" + CLEAN.replace("ok\n", "ok\n\n  \n,,,\n") + '"","","",""\n',
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators on some rows": CLEAN.replace("ok\n", "ok,\n"),
    "trailing separator on the header only": CLEAN.replace("\n", ",\n", 1),
    "trailing separators below the header": as_text([HEADER, *([*row, ""] for row in ROWS)]),
    "capitals in the header": as_text([["Amount", "Item Count", "COUNTRY", " Label "], *ROWS]),
    "names that look like patterns": as_text([["*", "^item$", "^c.*$", "label"], *ROWS]),
    "columns reversed": as_text(row[::-1] for row in TABLE),
    "whole numbers with a point": as_text([HEADER, *([a, float(n), *rest] for a, n, *rest in ROWS)]),
    "pandas index": FRAME.to_csv(),
    "pandas index, read and written again": FRAME.reset_index(names="Unnamed: 0").to_csv(),
    "pandas reset_index": FRAME.reset_index().to_csv(index=False),
    "R write.csv": with_column('""', lambda place: f'"{place + 1}"'),
    "R write.table": as_text([HEADER, *([f'"{place + 1}"', *row] for place, row in enumerate(ROWS))]),
    "id": with_column("ID", lambda place: place * 7),
    "another id": with_column("order_id", lambda place: place * 7),
    "unique text": with_column("note", lambda place: f'"note, number {place}"'),
    "serial dates": with_column("paid_on", lambda place: 45_000 + place // 9),
    "epoch times": with_column("timestamp", lambda place: 1_700_000_000 + place),
    "first name like a zlib header": with_column("x^id", lambda place: f"x^{place}"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_table_gives_the_same_predictions_however_it_is_written(run, spelling):
    ran = run(SPELLINGS[spelling])
    assert (ran.status, ran.probabilities) == (0, EXPECTED), ran.stderr


@pytest.mark.parametrize("spelling", ["CRLF", "gzip", "decimal commas", "all in quotes", "empty rows"])
def test_stdin_and_block_size_change_nothing(spelling, any_block_size):
    assert stream_gnb("run", "-", stdin=SPELLINGS[spelling]).probabilities == EXPECTED


@pytest.mark.parametrize(
    "date",
    [
        "2024-01-31",
        "2024-01-31T08:30:00.5+01:00",
        "31/01/2024 08:30",
        "1/31/24 8:30 PM",
        "31.01.2024",
        "31 Jan 2024",
        '"January 31st, 2024"',
        "08:30:00",
    ],
)
def test_a_date_is_not_a_feature(run, date):
    assert 'not used (date or time): "x"' in run(with_column("x", lambda _: date)).stderr


@pytest.mark.parametrize(
    "text", [as_text(ROWS), as_text(ROWS, ";").replace(".", ","), "Title,,,\n" + as_text(ROWS)]
)
@pytest.mark.parametrize("position", ["4", "-1"])
def test_a_file_without_a_header_takes_the_labels_position(run, text, position):
    assert run(text, "--label", position).probabilities == EXPECTED


def test_a_position_also_works_under_a_header(run):
    assert run("Title\n" + CLEAN, "--label", "4").probabilities == EXPECTED


def test_a_header_of_numbers_is_found(run):
    assert run(as_text([[400, 410, 420, "label"], *ROWS])).probabilities == EXPECTED
    assert run(pd.DataFrame(ROWS).to_csv(index=False), "--label", "3").probabilities == EXPECTED


def test_missing_words_in_the_first_row_do_not_make_it_a_header(run):
    ran = run(as_text([["?", "?", "Japan", "ok"], *ROWS]), "--label", "4")
    assert ran.probabilities == by_hand([[None, None, "Japan", "ok"], *ROWS])


def test_the_header_can_be_stated(run):
    words = "red,big,yes\nblue,small,no\ngreen,tiny,maybe\n"
    assert run(words, "--label", "3", "--no-header").lines == [1, 2, 3]
    assert run("1,2,3\n4,5,6\n", "--label", "3", "--header").lines == [2]


@pytest.mark.parametrize(("separator", "mark"), [(",", "."), (";", ","), (";", ".")])
def test_a_column_may_turn_from_integers_to_decimals(run, monkeypatch, separator, mark):
    monkeypatch.setattr("stream_gnb.files.source.BLOCK_BYTES", 50_000)
    rows = [[round(amount), *rest] for amount, *rest in payments(10_000)] + [[1.125, 1, "Japan", "ok"], *ROWS]
    ran = run(as_text([HEADER, *rows], separator).replace(".", mark))
    assert ran.probabilities[-70:] == by_hand(rows)[-70:]


@pytest.mark.parametrize(("separator", "cell", "decimal"), [(",", '"1,{:03}"', "."), (";", "1.{:03}", ",")])
def test_a_mark_that_may_group_thousands_must_be_explained(run, separator, cell, decimal):
    rows = [[1000 + round(amount) % 1000, *rest] for amount, *rest in ROWS]
    text = as_text([HEADER, *([cell.format(amount - 1000), *rest] for amount, *rest in rows)], separator)
    ran = run(text)
    assert ran.status == 1
    assert 'data.csv, line 2: "amount"' in ran.stderr and "--decimal" in ran.stderr
    assert run(text, "--decimal", decimal).probabilities == by_hand(rows)


def test_each_column_has_its_own_decimal_mark(run):
    rows = [[amount, count + 0.125 * (count % 5), *rest] for amount, count, *rest in ROWS]
    text = as_text([HEADER, *([german(amount), *rest] for amount, *rest in rows)], ";")
    assert run(text).probabilities == by_hand(rows)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_read_once_it_is_named(run, encoding):
    ran = run(CLEAN.encode(encoding))
    assert ran.status != 0 and f"--encoding {encoding}" in ran.stderr
    assert run(CLEAN.encode(encoding), "--encoding", encoding).probabilities == EXPECTED


@pytest.mark.parametrize("options", [[], ["--separator", " "]])
def test_aligned_columns_need_no_header(run, options, any_block_size):
    text = as_text(ROWS, " ").replace(" ok", "   ok ")
    assert run(text, "--label", "-1", *options).probabilities == EXPECTED


@pytest.mark.parametrize("separator", ",\t")
def test_spaces_within_fields_do_not_separate_them(run, separator):
    text = as_text((["31 Jan 2024", *row] for row in ROWS), separator)
    assert run(text, "--label", "-1").probabilities == EXPECTED


def test_booleans_and_missing_words_are_read(run):
    cells = ["TRUE", "false", "", "NA", " ? ", "NaN", "-999.0"]
    values = [1, 0, None, None, None, None, None]
    text = as_text([HEADER, *([a, cells[i % 7], *rest] for i, (a, _, *rest) in enumerate(ROWS))])
    expected = by_hand([[a, values[i % 7], *rest] for i, (a, _, *rest) in enumerate(ROWS)])
    assert run(text, "--missing", "NA", "--missing", "?", "--missing", "-999").probabilities == expected


def test_a_row_without_a_label_is_only_predicted(run):
    rows = [[*row[:3], row[3] if place % 3 else None] for place, row in enumerate(ROWS)]
    assert run(as_text([HEADER, *rows])).probabilities == by_hand(rows)


def test_a_class_that_is_spelt_twice_is_pointed_out(run):
    ran = run(CLEAN + "1,1,france,OK\n")
    assert 'line 62: "label" has both "ok" and "OK"' in ran.stderr
    assert 'line 62: "country" has both "France" and "france"' in ran.stderr
    assert "Warning" not in run(CLEAN + "1,1, France , ok\n").stderr


def test_a_label_that_counts_as_missing_is_pointed_out(run):
    text = "dose,label\n1,Mild\n0,None\n"
    assert 'line 3: "label" is "None", which counts as no label' in run(text).stderr
    assert "2 learned" in run(text, "--missing", "NA").stderr
