"""What each field is, how that is guessed, and how a value reads. Once, for every source.

`guess_plan` makes a `Plan` from a source's first records, and `BatchReader` reads each table by it.
"""

from stream_gnb.plan.batch import Batch
from stream_gnb.plan.errors import PlanError
from stream_gnb.plan.fields import Fields
from stream_gnb.plan.lookalikes import Lookalikes
from stream_gnb.plan.mapping import MISSING_WORDS, EventMapping
from stream_gnb.plan.plan import Plan
from stream_gnb.plan.planning import guess_plan
from stream_gnb.plan.reader import BatchReader
from stream_gnb.plan.roles import FEATURE_ROLES, Role
from stream_gnb.plan.sample import SAMPLE_ROWS
from stream_gnb.plan.values import id_text, label_of, label_text

__all__ = [
    "FEATURE_ROLES",
    "MISSING_WORDS",
    "SAMPLE_ROWS",
    "Batch",
    "BatchReader",
    "EventMapping",
    "Fields",
    "Lookalikes",
    "Plan",
    "PlanError",
    "Role",
    "guess_plan",
    "id_text",
    "label_of",
    "label_text",
]
