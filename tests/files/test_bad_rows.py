"""No row vanishes: it is predicted, or reported under its true line."""

import csv
import gzip
import io
import random

import pytest

from stream_gnb import StreamGNBError
from stream_gnb.files import ReadOptions, read_file
from stream_gnb.formats.json_records import MOST_RECORD_BYTES
from stream_gnb.plan import EventMapping
from tests.files.running import HEADER, as_text, by_hand, payments, stream_gnb

ROWS = payments()
CLEAN = as_text([HEADER, *ROWS])


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (b"12 EUR,1,Japan,ok", '"amount" is "12 EUR", which is not a number'),
        (b"1,#DIV/0!,Japan,ok", '"item_count" is "#DIV/0!"'),
        (b'"1,5",1,Japan,ok', "--decimal"),
        (b"inf,1,Japan,ok", '"amount" is inf'),
        (b"1,1,Japan", "ends after field 3 of 4"),
        (b"1,1,Korea, South,ok", "has 5 fields, not 4"),
        (b'1,1,"Japan,ok', "does not close"),
        (b"1,1,Per\xfa,ok", "--encoding"),
        (b"1,1,Japan,o\0k", "not text"),
        (b"1,1,Japan," + b"x" * 300, "over the limit"),
        (b"amount,item_count,country,label", "repeats the header"),
        (b"\x1b[2J,1,Japan,ok", r"\u001b[2J"),
    ],
)
def test_a_bad_row_is_reported_and_changes_nothing(run, line, reason, any_block_size):
    ran = run(as_text([HEADER, *ROWS[:40]]).encode() + line + b"\n" + as_text(ROWS[40:]).encode())
    assert list(ran.rejects) == [42] and reason in ran.rejects[42]
    assert ran.lines == [*range(2, 42), *range(43, 63)]
    assert ran.probabilities == by_hand(ROWS)
    assert ran.status == 3 and "61 read, 60 predicted, 60 learned, 1 rejected" in ran.stderr


def test_lines_stay_true_below_titles_empty_rows_and_quoted_line_ends(run, any_block_size):
    rows = "".join(f'{n},"one\r\n\r\n""two"",\r\n3,three,a",a\r\n\r\n' for n in range(20))
    ran = run(f"Title\r\n\r\nx,note,label\r\n{rows}oops,,a\r\n")
    assert ran.lines == list(range(4, 104, 5))
    assert list(ran.rejects) == [104]


def test_two_stray_quotes_do_not_swallow_the_rows_between_them(run):
    ran = run('x,note,label\n1,a,a\n2,"b,a\n3,5" pipe,a\n4,"d,a\n5,e,a\n')
    assert (ran.lines, list(ran.rejects)) == ([2, 4, 6], [3, 5])


def test_a_row_of_totals_is_not_learned(run):
    ran = run("day,x,label\n2024-01-01,1,1\n2024-01-02,2,1\nTotal,3,2\n")
    assert ran.rejects == {4: "The row is a total, not an observation. Remove it."}


def test_a_first_column_may_hold_the_word_sum(run):
    assert run("kind,x,label\nSum,1,a\nmean,2,b\nsum,4,a\nkind,3,a\n").status == 0


def test_short_bad_lines_under_a_wide_header_do_not_fill_the_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("stream_gnb.formats.delimited.splitting._MOST_CELLS", 10_000)
    header = [*(f"x{n}" for n in range(199)), "label"]
    (path := tmp_path / "data.csv").write_text(as_text([header, *[[0.5] * 200] * 100]) + "x\n" * 1_000)
    with read_file(path) as reader:
        batches = list(reader)
    assert max(batch.rows.values.size for batch in batches) <= 10_000
    assert [b.positions[index] for b in batches for index in b.faults] == list(range(102, 1_102))


def test_a_line_over_the_limit_is_refused_alone(run):
    ran = run(CLEAN + "1,1,Japan," + "x" * 3 * MOST_RECORD_BYTES + "\n1,1,Japan,ok\n")
    assert "over the limit" in ran.rejects[62] and ran.lines[-1] == 63


def test_a_unique_label_in_every_row_stops_at_the_limit_on_classes(run):
    ran = run(as_text([["x", "label"], *([n, f"c{n}"] for n in range(1_200))]))
    assert ran.stdout.count("\n") == 1_000
    assert list(ran.rejects) == list(range(1_002, 1_202))


def test_too_many_columns_are_refused_at_once(run):
    ran = run(as_text([[*(f"x{n}" for n in range(20_001)), "label"], [1] * 20_002]))
    assert ran.status == 1 and "over 20,000 features" in ran.stderr


@pytest.mark.parametrize(("bad", "status"), [(999, 3), (1_000, 1)])
def test_a_thousand_rejects_before_any_good_row_stop_the_run(run, bad, status):
    ran = run("x,label\n" + "many,a\n" * bad + "1,a\n" + "many,a\n" * 1_500, "--numeric", "x")
    assert ran.status == status
    assert len(ran.rejects) == (2_499 if status == 3 else 0)
    assert ("mapping is probably wrong" in ran.stderr) == (status == 1)
    assert '"x" is "many"' in ran.stderr


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (gzip.compress(CLEAN.encode())[:-20], "gzip data is damaged"),
        (b"PK\x03\x04" + bytes(50), "workbook"),
        (b"PAR1\x15" + bytes(50), "not a whole Parquet file"),
        (b'[\n {"x": 1, "label": "a"}\n]', "one JSON array"),
        (b'{\n "x": 1\n}', "indented JSON"),
        (b"gr\xf6\xdfe,label\n1,a\n", "--encoding"),
        (b"x,label,label\n1,a,a\n", 'Several columns are named "label"'),
        (b"label\na\nb\n", "No column is left"),
        (b"x:y:label\n1:2:a\n", "--separator"),
        (b"# made by a script\n+1 1:0.5 3:2e-3\n-1 2:1\n", "libsvm"),
        (b"1,2,a\n3,4,b\n", "a position from 1 to 3"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(run, content, cause):
    ran = run(content)
    assert ran.status == 1 and "Error: data.csv" in ran.stderr and cause in ran.stderr


@pytest.mark.parametrize("content", ["", "\n \n", "x,label\n", "x,label"])
def test_a_file_without_rows_is_no_error(run, content):
    ran = run(content)
    assert (ran.status, ran.stdout) == (0, "") and "0 read" in ran.stderr


def test_a_missing_file_is_one_line():
    assert stream_gnb("run", "absent.csv").stderr == "Error: absent.csv: No such file or directory\n"


@pytest.mark.parametrize("seed", range(4))
def test_whatever_the_csv_module_writes_is_read_back(tmp_path, seed, any_block_size):
    pick = random.Random(seed)
    text, expected = io.StringIO(), {}
    writer = csv.writer(text, delimiter=";", quoting=pick.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]))
    writer.writerow(["x", "note", "label"])
    for number in range(200):
        note = "".join(pick.choices('ab;,"\n é\\', k=pick.randrange(8)))
        expected[text.getvalue().count("\n") + 1] = (number, f"<{note}>")
        writer.writerow([number, f"<{note}>", "a"])
    (path := tmp_path / "data.csv").write_bytes(text.getvalue().encode())
    read = {}
    with read_file(path, EventMapping(numeric=("x",)), ReadOptions(categorical=("note",))) as reader:
        for batch in reader:
            notes = batch.rows.categories["note"]
            for line, (x,), code in zip(batch.positions, batch.rows.values, notes.codes, strict=True):
                read[line] = (x, notes.values[code])
    assert read == expected


@pytest.mark.parametrize(
    "start",
    [
        b"",
        b"@relation r\n@attribute x real\n@attribute y {a}\n@data\n",
        b"@relation r\n@attribute ",
        b"x  y  label\n",
        b"x,y,label\n1,2,a\n",
        b'{"x": 1, "label": "a"}\n',
    ],
)
def test_any_bytes_give_rows_or_our_own_error(tmp_path, start):
    pick = random.Random(0)
    pieces = [*(bytes([byte]) for byte in b',,,;;\t""\n\n\n\r 12.ax\0\xff{}:%?\''), b"label", b"\xef\xbb\xbf"]
    for _ in range(40):
        (path := tmp_path / "data").write_bytes(start + b"".join(pick.choices(pieces, k=pick.randrange(60))))
        try:
            with read_file(path) as reader:
                lines = [line for b in reader for line in b.positions]
        except StreamGNBError:
            continue
        assert len(lines) == len(set(lines))
