import numpy as np
import pytest

from stream_gnb import StreamingGNB
from stream_gnb.model import Coded, Rows, limits


@pytest.mark.parametrize("most_classes", [3, 2], ids=["all learned", "some refused"])
@pytest.mark.parametrize("size", [1, 7, 200])
def test_each_value_past_a_limit_is_counted_whatever_the_batch_size(monkeypatch, size, most_classes):
    monkeypatch.setattr(limits, "MOST_FEATURES", 3)
    monkeypatch.setattr(limits, "MOST_VALUES_PER_CATEGORY", 4)
    monkeypatch.setattr(limits, "MOST_CLASSES", most_classes)
    random = np.random.default_rng(0)
    values = np.where(random.random((200, 4)) < 0.5, np.nan, 1.0)
    shops, labels = random.integers(9, size=200), random.integers(-1, 3, size=200)
    rows = Rows(list("abcd"), values, {"shop": Coded(range(9), shops)}, Coded(range(3), labels))
    model = StreamingGNB(categorical=["shop"], calibrated=False)

    batches = [rows.take(np.arange(start, min(start + size, 200))) for start in range(0, 200, size)]
    left_out = sum(model.process_rows(batch, {})[0].left_out for batch in batches)

    learned, known = np.isin(labels, model.classes), list(model.vocabulary()[1]["shop"])
    numbers = values[learned][:, [name not in model.features for name in rows.names]]
    assert left_out == np.sum(numbers == 1) + np.sum(learned & ~np.isin(shops, known)) > 100
