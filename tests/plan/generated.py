"""Small records in which names collide, types change and shapes mix."""

import math

KEYS = ["id", "label", "features", "a", "A", "b", "c", "a.b", "a_b", "a b", "0", "size", "user_id", "ts"]
LEAVES = [None, 1, 0, 2.5, -999, True, "3", "1,5", "x", "", "NA", 1_735_689_600, 10**400, math.inf, [], {}]


def value(pick, depth):
    if depth and pick.random() < 0.3:
        return record(pick, depth - 1) if pick.random() < 0.8 else [value(pick, 0), value(pick, depth - 1)]
    return pick.choice(LEAVES) if pick.random() < 0.4 else pick.randrange(9)


def record(pick, depth=2):
    return {key: value(pick, depth) for key in pick.sample(KEYS, pick.randrange(1, 6))}


def records(pick):
    """Often alike but for a field or two, as on a real topic."""
    first, change = record(pick), pick.choice([0, 0.05, 0.5])
    if pick.random() < 0.2:
        return [record(pick) if pick.random() < 0.9 else pick.choice([None, b"3", b"{"]) for _ in range(20)]
    fields = [{key: v for key, v in first.items() if pick.random() >= change / 4} for _ in range(20)]
    return [own | {pick.choice(KEYS): value(pick, 1)} if pick.random() < change else own for own in fields]
