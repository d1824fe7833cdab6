import io
import random
from datetime import datetime
from decimal import Decimal

import msgspec
import polars as pl
import pytest

from stream_gnb import InvalidSetting, StreamingGNB
from stream_gnb.formats.flatten import table_of_frame
from stream_gnb.plan import BatchReader, EventMapping, Plan, PlanError, Role, guess_plan
from tests.plan.reading import batch, described, planned, table


def payment(number):
    pick = random.Random(number)
    return {
        "id": f"p{number}",
        "createdAt": 1_735_689_600_000 + number,
        "amount": round(pick.uniform(1, 99), 2),
        "card": {"country": pick.choice(["FR", "JP"]), "age": pick.randrange(900)},
        "user_id": 10_000 + pick.randrange(10**6),
        "session": f"{pick.getrandbits(96):024x}",
        "tags": ["web"] * (1 + number % 3),
        "is_fraud": number % 5 == 0,
    }


PAYMENTS = [payment(number) for number in range(100)]
ROLES = {
    "id": Role.ID,
    "createdAt": Role.DATE,
    "amount": Role.NUMBER,
    "card.country": Role.CATEGORY,
    "card.age": Role.NUMBER,
    "user_id": Role.UNIQUE,
    "session": Role.UNIQUE,
    "tags": Role.NESTED,
    "is_fraud": Role.LABEL,
}


def role_of(name, values):
    noise = random.Random(0)
    return planned([{name: value, "u": noise.random()} for value in values]).roles[name]


def csv_plan(text, saved=None, needs_label=True, **mapping):
    frame = pl.read_csv(io.StringIO(text), infer_schema=False)
    rows = table_of_frame(frame, range(len(frame)))
    plan = guess_plan(rows, EventMapping(**mapping), saved=saved, fixed_columns=True, needs_label=needs_label)
    return plan, BatchReader(plan).read(rows)


@pytest.mark.parametrize("count", [1, 3, 100])
def test_nested_events_with_text_times_and_ids_need_only_the_label(count):
    assert list(planned(PAYMENTS[:count], label="is_fraud").roles.items()) == list(ROLES.items())


def test_features_are_named_by_their_path_inside_the_features():
    events = [{"id": p["id"], "sent": 3, "features": {"card": p["card"]}, "label": 1} for p in PAYMENTS]
    plan = planned(events)
    assert plan.having(Role.NUMBER, Role.CATEGORY) == ["card.country", "card.age"]
    assert described(batch(plan, events))[0][1] == {f"card.{k}": v for k, v in PAYMENTS[0]["card"].items()}


def test_the_label_need_not_be_among_the_first_records():
    plan = planned([{"id": 1, "amount": 3}], label="review.verdict")
    assert described(batch(plan, [{"id": 1, "review": {"verdict": "ok"}}])) == [(1, None, "ok")]


@pytest.mark.parametrize("documents", [[], [None, b"?"], [{"id": 1, "label": "ok"}]], ids=str)
def test_records_without_features_give_a_plan_without_any(documents):
    assert not planned(documents).has_features


def test_what_only_a_late_label_brings_is_no_feature():
    documents = [{"id": 1, "amount": 3}, {"id": 1, "label": "ok", "reviewer": "Al", "minutes": 4}]
    plan = planned(documents)
    assert plan.having(Role.LABELS_ONLY) == ["reviewer", "minutes"]
    assert described(batch(plan, documents)) == [(1, {"amount": 3}, None), (1, None, "ok")]


def test_the_label_topic_gives_no_features():
    records = table([{"id": 1, "u": 3}, {"id": 9, "label": "ok", "v": 4}], from_label_topic=[False, True])
    assert guess_plan(records, EventMapping()).having(Role.NUMBER) == ["u"]


def test_a_field_that_is_null_at_first_costs_no_record_whatever_it_turns_out_to_be():
    read = batch(planned([{"u": 1, "a": None, "b": None}]), [{"u": 1, "a": "text", "b": 2}])
    assert (described(read), read.unused) == ([(None, {"u": 1, "b": 2}, None)], {"a": 1})


@pytest.mark.parametrize(
    ("name", "values", "role"),
    [
        ("ts", range(1_735_689_600, 1_735_689_603), Role.DATE),
        ("t", [1_735_689_600.5 + 37 * n for n in range(30)], Role.DATE),
        ("bytes", [1_500_000_000 + 7919**n % 10**6 for n in range(30)], Role.NUMBER),
        ("signup", [1_700_000_000_000 + 7919**n % 10**10 for n in range(30)], Role.DATE),
        ("lastLogin", [1_700_000_000 + 7919**n % 10**6 for n in range(30)], Role.DATE),
        ("days_since_login", [3, 400, 9], Role.NUMBER),
        ("created", [[2026, 1, 31, 8, 30], [2026, 2, 1, 0, 0, 59]], Role.DATE),
        ("sequence", [5_000_000 + 211 * n for n in range(100)], Role.UNIQUE),
        ("cardNumber", [4 * 10**15 + 7919**n % 10**15 for n in range(30)], Role.UNIQUE),
        ("attempt_number", [1 + n % 3 for n in range(30)], Role.NUMBER),
        ("offset", [n / 7 for n in range(30)], Role.NUMBER),
        ("time", [3.5, 9.0, 2.0], Role.NUMBER),
        ("serial", range(1, 101), Role.INDEX),
        ("serial", [n for first in range(4) for n in range(first, 900, 9)], Role.INDEX),
        ("population", [n**3 for n in range(100)], Role.NUMBER),
        ("age", sorted([20 + n % 50 for n in range(100)]), Role.NUMBER),
        ("X", [7], Role.NUMBER),
        ("store_id", [n % 7 for n in range(50)], Role.CATEGORY),
        ("voucher", [f"AB {n}" if n % 4 == 0 else str(7919 * n % 1000) for n in range(40)], Role.UNIQUE),
        ("amount", ["unknown" if n % 4 == 0 else str(7919 * n % 1000) for n in range(40)], Role.NUMBER),
        ("contact", ["al@example.org"], Role.UNIQUE),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_field_gets_the_role_that_it_looks_to_have(name, values, role):
    assert role_of(name, values) == role


def test_a_counter_is_a_feature_if_there_is_no_other():
    assert planned([{"dose": number} for number in range(50)]).roles["dose"] == Role.NUMBER


def test_declared_types_inform_the_guess():
    frame = pl.DataFrame(
        {
            "grade": pl.Series(["1", "2"], dtype=pl.Enum(["1", "2"])),
            "due": pl.Series([None, None], dtype=pl.Datetime),
            "card": [{"since": datetime(2024, 1, 1), "limit": Decimal("1.50")}, None],
            "photo": [b"1", b"2"],
        }
    )
    roles = guess_plan(table_of_frame(frame, [0, 1]), EventMapping()).roles
    expected = {"grade": "category", "due": "date or time", "card.since": "date or time"}
    assert roles.items() >= (expected | {"card.limit": "number", "photo": "not a single value"}).items()


def test_settings_override_the_guess():
    plan = planned(PAYMENTS, ["amount"], label="Is Fraud", numeric=("user_id",), ignore=("card",))
    assert described(batch(plan, [payment(0) | {"card": {"age": 1, "new": 2}}]))[0][1].keys() == {
        "amount",
        "user_id",
    }


def test_include_also_confines_the_fields_that_come_later():
    plan = planned(PAYMENTS, label="is_fraud", include=("card",))
    assert described(batch(plan, [{"amount": 1, "other": 2, "card": {"new": 3}}]))[0][1] == {"card.new": 3}


@pytest.mark.parametrize(
    ("setting", "near"),
    [
        ({"ignore": ("tx1h",)}, "tx_1h"),
        ({"ignore": ("features.amuont",)}, "amount"),
        ({"include": ("amount", "tx_1hr")}, "tx_1h"),
        ({"label": "is_frud"}, "is_fraud"),
        ({"features": "featrues"}, "features"),
        ({"keep": ("amont",)}, "amount"),
    ],
    ids=str,
)
def test_a_mistyped_name_is_refused_with_the_nearest(setting, near):
    with pytest.raises(PlanError, match=f'Did you mean "{near}"'):
        planned([{"features": {"amount": 1, "tx_1h": 2}, "is_fraud": True}], **setting)


def test_including_what_no_record_has_is_refused():
    with pytest.raises(PlanError, match=r'"velocity".*"amount"'):
        planned(PAYMENTS[:1], include=("velocity",))
    with pytest.raises(PlanError, match='"velocity"'):
        planned(PAYMENTS, include=("amount", "velocity"))


def test_a_rare_field_can_be_ignored_before_it_comes():
    plan = planned([{"tx_1h": 2}], ignore=("refund", "tx_2h"))
    assert 'warning: `ignore` names "refund", which none of the first records has.' in plan.describe()
    assert described(batch(plan, [{"tx_1h": 2, "refund": 1, "tx_2h": 1}]))[0][1] == {"tx_1h": 2}


def test_a_file_that_is_only_predicted_needs_neither_label_nor_weight():
    _, read = csv_plan("amount\n3\n", needs_label=False, label="outcome", weight="w")
    assert described(read) == [(None, {"amount": 3}, None)]


def test_a_plan_is_stored_whole():
    plan, _ = csv_plan('amount,rate,label\n"1.234,5 €",0.5,ok\n')
    assert plan.number_styles and msgspec.msgpack.decode(msgspec.msgpack.encode(plan), type=Plan) == plan
    plan.store_in(model := StreamingGNB())
    assert Plan.of(StreamingGNB.from_bytes(model.to_bytes())) == plan


def warm_start():
    """Its plan is as the first release saved one."""
    model = StreamingGNB(categorical=["zone"])
    model.learn_one({"Amount": 1.0, "zone": 1, "later": 2.0}, "ok")
    roles = {"made": "date or time", "Amount": "number", "zone": "category", "status": "label"}
    model.metadata["plan"] = {"roles": roles, "columns": list(roles)}
    return Plan.of(model)


def test_a_saved_plan_wins_over_the_guess():
    event = {"made": 5, "amount": 3, "zone": 2, "colour": "red", "later": 1, "status": "ok"}
    plan = planned([event], saved=warm_start())
    assert described(batch(plan, [event])) == [(None, {"Amount": 3, "zone": 2, "later": 1}, "ok")]


@pytest.mark.parametrize("label", ["status", "label"])
def test_late_labels_for_a_warm_start_may_have_its_name_or_the_default(label):
    plan = planned([{"id": 1, "amount": 3}], saved=warm_start())
    assert described(batch(plan, [{"id": 1, label: "ok"}])) == [(1, None, "ok")]


def test_a_stored_plan_needs_no_setting_repeated():
    mapping = {"label": "is_fraud", "ignore": ("card",), "missing": ("-",), "weight": "w"}
    plan = planned(PAYMENTS, ["amount"], **mapping)
    assert plan.under(EventMapping()) == plan == plan.under(EventMapping(**mapping), ["amount"])


def test_a_stored_plan_takes_a_new_setting_unless_the_model_could_not():
    plan = planned(PAYMENTS, label="is_fraud")
    changed = plan.under(EventMapping(ignore=("amount",), label_id="payment"))
    assert changed.roles == plan.roles | {"amount": Role.IGNORED, "payment": Role.LABEL_ID}
    with pytest.raises(InvalidSetting, match='"amount"'):
        plan.under(EventMapping(), ["amount"])


@pytest.mark.parametrize("wrap", [lambda change: change, lambda change: {"schema": {}, "payload": change}])
def test_paths_through_an_envelope_find_the_opened_row(wrap):
    change = wrap({"op": "c", "before": None, "after": {"key": 5, "amount": 9, "leak": 1, "fraud": False}})
    row = "payload.after" if "payload" in change else "after"
    mapping = {"features": row, "id": f"{row}.key", "label": f"{row}.fraud", "ignore": (f"{row}.leak",)}
    plan = planned([change], **mapping)
    assert described(batch(plan, [change])) == [(5, {"amount": 9}, False)]
    assert plan.under(EventMapping(**mapping)) == plan


def test_a_saved_style_counts_where_the_first_records_show_none():
    saved = planned([{"u": 1, "price": "$1.50"}])
    plan = planned([{"u": 1, "price": None}], saved=saved)
    assert described(batch(plan, [{"price": "$2.50"}])) == [(None, {"price": 2.5}, None)]


def test_a_saved_label_is_no_feature_when_another_is_chosen():
    plan = planned([{"amount": 3}], saved=warm_start(), label="verdict")
    assert described(batch(plan, [{"amount": 3, "status": 1}])) == [(None, {"Amount": 3}, None)]


def test_many_rare_words_do_not_each_become_a_category():
    documents = [{"country": "FR", f"note {number}": "yes"} for number in range(200)]
    assert planned(documents).categorical == ("country",)


def test_a_model_that_learned_from_unopened_change_events_keeps_its_names():
    saved = Plan({"payload.after.fraud": Role.LABEL, "payload.after.amount": Role.NUMBER})
    change = {"payload": {"op": "c", "before": None, "after": {"amount": 9, "fraud": False}}}
    plan = planned([change], saved=saved)
    assert plan.having(Role.LABEL) == ["payload.after.fraud"]
    assert described(batch(plan, [change])) == [(None, {"payload.after.amount": 9}, False)]


@pytest.mark.parametrize("name", ["mcc", "MCC", "billing_zip", "responseCode", "Postal Code"])
def test_numbers_that_are_codes_are_a_category(name):
    assert role_of(name, [5411, 5812, 7995, 5999] * 10) == Role.CATEGORY


@pytest.mark.parametrize("name", ["lines_of_code", "zip_ratio", "barcode_scans"])
def test_a_measure_of_something_coded_is_a_number(name):
    assert role_of(name, [5411, 5812, 7995, 5999] * 10) == Role.NUMBER


def test_a_list_that_is_a_date_is_never_learned_and_other_lists_are():
    records = [{"day": [2026, 1, 31], "size": [2026, 13, 31]}]
    later = [{"day": [2027, 2, 1, 8], "size": [1, 2, 3]}]
    assert described(batch(planned(records), later))[0][1] == {"size.0": 1, "size.1": 2, "size.2": 3}


def test_json_inside_text_is_pointed_out():
    plan = planned([{"retries": 0, "payload": f'{{"amount": {n}}}'} for n in range(30)])
    assert [warning[:28] for warning in plan.warnings] == ['"payload" holds JSON as text']
