"""The message that stops a stream whose first records were all rejected."""

from stream_gnb.formats.records import Reject
from stream_gnb.stream.mapping_check import all_rejected


def test_a_record_is_shown_only_if_it_is_text():
    def message(value):
        return str(all_rejected(Reject(7, "schema", "The reason.", value=value)))

    assert message(b'{"a": 1}').endswith('offset 7, {"a": 1}: The reason.')
    assert message(b"\0\0\0\0\1\xe4\x04US").endswith("offset 7: The reason.")
