"""One table's fields, sorted by what the plan makes of them."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from stream_gnb.errors import Fault
from stream_gnb.model import Feature, Ints
from stream_gnb.plan.faults import not_one_value, past_limit
from stream_gnb.plan.fields import Fields, Use
from stream_gnb.plan.number_styles import NumberStyle
from stream_gnb.plan.roles import Role


class Layout:
    """A field goes by its index into `paths`, which count through the table's columns and then its cells.

    Unless `any_flat` record has its features at the top, fields outside the features' object are left out.
    So are an envelope's `metadata`, unless the plan has a use for them.
    """

    def __init__(self, fields: Fields, paths: Sequence[str], any_flat: bool, metadata: Sequence[str]) -> None:
        found = list(map(fields.field, paths))
        names = [field.name for field in found]
        self.is_inside = np.array([field.is_inside for field in found], bool)
        self.most = np.array([field.most for field in found], np.float64)
        uses = np.where(self.is_inside | any_flat, np.fromiter((field.use for field in found), np.int8), -1)
        if metadata:
            uses[(uses == Use.LATER) & [path in metadata for path in paths]] = Use.NONE
        self.is_planned = (uses == Use.NUMBER) | (uses == Use.CATEGORY)
        self.has_later = bool((uses == Use.LATER).any())

        def used_as(use: Use) -> list[int]:
            return np.flatnonzero(uses == use).tolist()

        self.categories: dict[str, list[int]] = defaultdict(list)
        for index in used_as(Use.CATEGORY):
            self.categories[names[index]].append(index)
        numbers = np.flatnonzero((uses == Use.NUMBER) | (uses == Use.LATER))
        number_names = [names[index] for index in numbers.tolist()]
        self._order = fields.in_order({*number_names, *self.categories})
        self.names = [name for name in self._order if name not in self.categories]  # Of the numeric features.
        self.places = np.full(len(paths), -1)  # Each numeric field's index into `names`.
        places = dict(zip(self.names, range(len(self.names)), strict=True))
        self.places[numbers] = [places[name] for name in number_names]
        self.has_twins = len(numbers) > len(self.names)  # Several fields that give one feature.

        self.by_style: dict[NumberStyle, Ints] = {fields.plan.number_style: numbers}
        if fields.plan.number_styles:
            styles = defaultdict(list)
            for index in numbers.tolist():
                styles[fields.plan.style_of(names[index])].append(index)
            self.by_style = {style: np.array(indices) for style, indices in styles.items()}

        ranks = list(fields.parts)
        self.parts: dict[Role, list[int]] = defaultdict(list)
        for index in sorted(used_as(Use.PART), key=lambda index: ranks.index(names[index])):
            self.parts[fields.parts[names[index]]].append(index)

        # The fault of a record that has a value in one of these fields.
        self.faults: dict[int, Fault] = {index: past_limit(names[index]) for index in used_as(Use.PAST_LIMIT)}
        for index in used_as(Use.WITHIN_VALUE):
            self.faults[index] = not_one_value(names[index], fields.parts.get(names[index]))

    def order_of(self, numbers: Sequence[Feature]) -> list[str]:
        """These of the numeric features, and the categories, in the order in which they join a model."""
        if len(numbers) == len(self.names):
            return self._order
        present = {*numbers, *self.categories}
        return [name for name in self._order if name in present]
