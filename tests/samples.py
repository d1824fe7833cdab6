"""Small inputs for the tests of `serve`."""

import json
import random
from pathlib import Path

CONFIG = Path(__file__).parents[1] / "config"


def keyed(key, event):
    return key.encode(), json.dumps(event).encode()


def labelled_events(count, first=0):
    """Default events as (key, value). Every fourth is "fraud", with a larger amount."""
    noise = random.Random(first)
    for number in range(first, first + count):
        label, amount = ("fraud", 90) if number % 4 == 0 else ("ok", 20)
        features = {"amount": noise.gauss(amount, 5), "hour": noise.uniform(0, 24)}
        yield keyed(f"e{number}", {"id": f"e{number}", "features": features, "label": label})
