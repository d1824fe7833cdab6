"""How far a model may grow. The limits stop a unique id in every key or label from exhausting memory.

A row whose class does not fit is refused. A feature or a category's value that does not fit is only left out.
"""

from stream_gnb.errors import quoted
from stream_gnb.model.names import Label

MOST_CLASSES = 1_000
MOST_FEATURES = 20_000
MOST_VALUES_PER_CATEGORY = 10_000
MOST_CELLS = 2_000_000  # Classes times the sum of features and category values.

# Each takes the counts from before the newcomer. `names` is features and category values together.


def feature_fits(classes: int, names: int, features: int) -> bool:
    return features < MOST_FEATURES and classes * (names + 1) <= MOST_CELLS


def value_fits(classes: int, names: int, siblings: int) -> bool:
    return siblings < MOST_VALUES_PER_CATEGORY and classes * (names + 1) <= MOST_CELLS


def why_class_does_not_fit(label: Label, classes: int, names: int) -> str | None:
    if classes >= MOST_CLASSES:
        return (
            f"The label {quoted(label)} would pass the limit of {MOST_CLASSES:,} classes. "
            "Check that the label is not an id or a measurement."
        )
    if (classes + 1) * names > MOST_CELLS:
        return (
            f"With the label {quoted(label)}, {classes + 1:,} classes times {names:,} features and category "
            f"values would pass the limit of {MOST_CELLS:,}. Use fewer of either."
        )
    return None
