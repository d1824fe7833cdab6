import gzip
from datetime import UTC, datetime

import pytest

from stream_gnb import StreamingGNB
from tests.files.running import as_text, by_hand, payments

ROWS = payments()
EXPECTED = by_hand(ROWS)
HEAD = """@relation payments

@attribute amount numeric
@attribute item_count integer
@attribute country {France,Perú,Japan}
@attribute class {ok,fraud}

@data
"""
PLAIN = HEAD + as_text(ROWS)
BY_HAND = """% Payments. Don't edit, it's 100% generated
%@attribute old numeric
@RELATION 'payments, by day'
@ATTRIBUTE\t'the amount'\tREAL % in euros
@attribute "it's count" INTEGER [1,6]
@attribute country{ 'France', "Perú" , Japan }
@attribute class {ok, fraud}
@DATA
% a row's values
"""
SPELLINGS = {
    "plain": PLAIN,
    "gzip and CRLF": gzip.compress(PLAIN.replace("\n", "\r\n").encode()),
    "as MOA writes it": HEAD + as_text([*row, ""] for row in ROWS),
    "tabs": HEAD + as_text(ROWS, "\t"),
    "by hand": BY_HAND + "".join(f"{a} , {n}, '{c}', \"{y}\" % it's one\n\n%\n" for a, n, c, y in ROWS),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_arff_gives_what_csv_does_with_the_last_attribute_as_its_label(run, spelling, any_block_size):
    ran = run(SPELLINGS[spelling], name="data")
    assert (ran.status, ran.probabilities) == (0, EXPECTED), ran.stderr


def test_quoted_values_keep_their_commas_quotes_and_percent_signs(run):
    values = [r"'a, b'", r"'it\'s'", r'"5\" pipe"', "'10%'", r"'\\'", "'{x}'"]
    head = f"@relation r\n@attribute 'a note' {{{','.join(values)}}}\n@attribute y {{a}}\n@data\n"
    run(head + "".join(f"{value},a\n" for value in values), "--model", "m.gnb")
    counts = StreamingGNB.load("m.gnb").category_counts("a", "a note")
    assert counts == dict.fromkeys(["a, b", "it's", '5" pipe', "10%", "\\", "{x}"], 1)


def test_a_nominal_attribute_of_numbers_is_a_category(run):
    ran = run(PLAIN.replace("item_count integer", "item_count {1,2,3,4,5,6}"))
    assert 'categories: "item_count", "country"' in ran.stderr


def test_another_attribute_can_be_the_label(run):
    assert 'label: "country"' in run(PLAIN, "--label", "country").stderr
    assert 'label: "Label"' in run(PLAIN.replace("country", "Label")).stderr


def test_a_question_mark_is_missing_whatever_the_settings_say(run):
    ran = run(HEAD + "?,1,?,ok\n1,1,Japan,?\n" + as_text(ROWS), "--missing", "NA")
    assert ran.probabilities == by_hand([[None, 1, None, "ok"], [1, 1, "Japan", None], *ROWS])


@pytest.mark.parametrize(
    ("java", "python"),
    [("", "%Y-%m-%dT%H:%M:%S"), ('"dd/MM/yyyy HH:mm"', "'%d/%m/%Y %H:%M'"), ("yyyyMMdd", "%Y%m%d")],
)
def test_a_date_is_read_by_its_declared_format(run, java, python):
    times = [86_400 * (19_000 + n // 6) for n in range(60)]
    rows = [
        [datetime.fromtimestamp(t, UTC).strftime(python), *row] for t, row in zip(times, ROWS, strict=True)
    ]
    text = HEAD.replace("\n\n", f"\n@attribute x date {java}\n", 1) + as_text(rows)
    assert run(text).probabilities == EXPECTED
    assert run(text, "--half-life-seconds", 1e5).probabilities == by_hand(ROWS, times=times, half_life=1e5)


def test_bad_rows_are_reported_by_line(run):
    ran = run(PLAIN + "1,1,Spain,ok\nmany,1,Japan,ok\n1,1\n1,1,'Japan,ok\n")
    assert ran.probabilities == EXPECTED and list(ran.rejects) == [69, 70, 71, 72]
    assert '"country" is "Spain", but the header declares "France"' in ran.rejects[69]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (HEAD + "{0 1.5, 3 ok}\n", "line 9: It is sparse ARFF"),
        (HEAD + "1,1,Japan,ok,{2}\n", "row weights"),
        (PLAIN.replace("numeric", "relational"), 'line 3: "amount" has the type "relational"'),
        (PLAIN.replace("item_count", "amount"), "declared twice"),
        (PLAIN.replace("@data", ""), "line 9"),
        (HEAD.replace("@data", ""), "has no end"),
        (PLAIN.encode("cp1252"), "--encoding"),
    ],
    ids=range(7),
)
def test_what_cannot_be_read_is_refused_by_name(run, text, cause):
    ran = run(text)
    assert (ran.status, ran.stdout) == (1, "") and cause in ran.stderr


def test_a_header_alone_is_no_error(run):
    assert "0 read" in run(HEAD).stderr


def test_odd_names_and_date_formats_are_no_error(run):
    head = "@relation r\n@attribute * numeric\n@attribute ^a.*$ {x,y}\n@attribute t date 'yyyy-MM-dd HH'\n"
    ran = run(head + "@attribute y {a}\n@data\n1.5,x,'2024-01-31 08',a\n")
    assert ran.status == 0 and 'numbers: "*"' in ran.stderr
