"""What a field can be for."""

from enum import StrEnum


class Role(StrEnum):
    """The values are saved in model files and in a group's manifest."""

    LABEL = "label"
    ID = "id"
    LABEL_ID = "label_id"
    WEIGHT = "weight"
    TIME = "time"
    NUMBER = "number"
    CATEGORY = "category"
    UNSEEN = "no value yet"  # It is read like a field that first appears later.
    # The rest are not used, each for the reason that it names.
    IGNORED = "ignored"
    INDEX = "row index"
    DATE = "date or time"
    UNIQUE = "nearly unique"
    NESTED = "not a single value"
    LABELS_ONLY = "only in late labels"
    NEW_WORDS = "words that are new to the saved model"


FEATURE_ROLES = (Role.NUMBER, Role.CATEGORY)
# The parts of a record beside its features. Each value is also the name of its setting.
PART_ROLES = (Role.LABEL, Role.ID, Role.LABEL_ID, Role.WEIGHT, Role.TIME)
