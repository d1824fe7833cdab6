import polars as pl

from stream_gnb.errors import Fault
from stream_gnb.formats.flatten import table_of_documents, table_of_frame
from stream_gnb.formats.table import Table, as_list, interleave


def columns(table):
    return {name: as_list(table.column(name)) for name in table.names}


def test_a_frame_is_flattened_as_its_documents_are():
    documents = [
        {"a": {"b": {"c": 1}}, "even": [1, 2], "ragged": [1.5], "optional": {"x": 1}, "a.b.c2": "x"},
        {"a": {"b": {"c": 2}}, "even": [3, 4], "ragged": [2.5, 3.5], "optional": None, "a.b.c2": None},
    ]
    of_frame, of_documents = (
        table_of_frame(pl.DataFrame(documents), [1, 2]),
        table_of_documents(documents, [1, 2]),
    )
    assert list(columns(of_frame).items()) == list(columns(of_documents).items())
    assert list(of_frame.columns) == ["a.b.c", "even.0", "even.1", "a.b.c2"]


def test_two_columns_with_one_path_are_both_kept():
    assert table_of_frame(pl.DataFrame([{"a.b": 1, "a": {"b": 2}}]), [1]).paths == ("a.b", "a.b")


def test_sparse_records_take_one_cell_for_each_value():
    table = table_of_documents([{f"k{n}": {f"k{n}": n}} for n in range(2_000)], range(2_000))
    assert (len(table.cells.values), table.columns) == (2_000, {})


def test_interleaved_tables_keep_each_records_fields_and_faults():
    events = table_of_frame(pl.DataFrame({"id": [1, 2], "u": [5, 6]}), [10, 13])
    label, bad = (
        table_of_documents([{"id": 1, "label": "ok"}], [11]),
        Table([12], faults={0: Fault("json", "?")}),
    )
    table = interleave([([1], label), ([0, 3], events), ([2], bad)])
    assert columns(table) == {
        "id": [1, 1, None, 2],
        "u": [5, None, None, 6],
        "label": [None, "ok", None, None],
    }
    assert (table.positions.tolist(), list(table.faults)) == ([10, 11, 12, 13], [2])


def test_a_bad_record_does_not_make_the_others_sparse():
    events = table_of_frame(pl.DataFrame({"u": [5, 6]}), [1, 3])
    table = interleave([([0, 2], events), ([1], Table([2], faults={0: Fault("json", "?")}))])
    assert table.columns["u"].to_list() == [5, None, 6]
