"""The plan: all that decides how a source's records are read."""

from collections.abc import Iterable, Iterator

import msgspec
from msgspec.structs import replace

from stream_gnb.errors import ModelFileError, listed
from stream_gnb.model import Feature, StreamingGNB
from stream_gnb.plan.mapping import MISSING_WORDS, EventMapping
from stream_gnb.plan.names import is_within, root_of, unwrapped
from stream_gnb.plan.number_styles import NumberStyle
from stream_gnb.plan.overrides import Overrides, check_against
from stream_gnb.plan.roles import FEATURE_ROLES, PART_ROLES, Role
from stream_gnb.plan.times import TimeStyle

_HEADINGS = {role: role.value for role in PART_ROLES} | {
    Role.NUMBER: "numbers",
    Role.CATEGORY: "categories",
    Role.UNSEEN: "no value yet, and used if numbers come",
}


class Plan(msgspec.Struct, frozen=True):
    """It is stored, so a new field needs a default that reads as before."""

    # In the source's order. A feature goes by its path inside `features`, and a part by its whole path.
    # Where a part has several paths, the first that has a value counts.
    roles: dict[str, Role] = {}
    columns: tuple[str, ...] = ()  # Those that a file without a header must have.
    features: str | None = None
    include: tuple[str, ...] = ()  # If there are any, a later field must lie within one of these.
    id_from_key: bool = False
    missing: tuple[str, ...] = MISSING_WORDS
    spellings: dict[str, str] = {}  # For a field that a saved model spells otherwise, the model's name.
    number_style: NumberStyle = NumberStyle()
    number_styles: dict[str, NumberStyle] = {}  # Of the fields that have another.
    time_style: TimeStyle | None = None  # Without one, no field is read as the time.
    guessed: bool = True  # If not, every field that has no role must be a number.
    warnings: tuple[str, ...] = ()

    @classmethod
    def of(cls, model: StreamingGNB) -> "Plan":
        """The plan that was saved with a model, and whatever else the model has learned since."""
        try:
            saved = msgspec.convert(model.metadata.get("plan", {}), cls)
        except msgspec.ValidationError as error:
            raise ModelFileError(f"The model's plan is not one that this release reads: {error}.") from None
        learned = dict.fromkeys(model.features, Role.NUMBER) | dict.fromkeys(model.categorical, Role.CATEGORY)
        new = {name: role for name, role in learned.items() if isinstance(name, str)}
        # Only the model can say which features are categories, whatever its metadata claims.
        roles = {name: role for name, role in saved.roles.items() if role != Role.CATEGORY or name in new}
        kept = {name: role for name, role in roles.items() if role not in (*FEATURE_ROLES, Role.UNSEEN)}
        roles = roles | new | kept
        return replace(saved, roles=roles, columns=saved.columns if roles.keys() >= {*saved.columns} else ())

    @classmethod
    def unguessed(cls, mapping: EventMapping, categorical: Iterable[Feature] = ()) -> "Plan":
        """For a group that began before groups had plans: the settings alone say what each field is."""
        root = root_of(mapping.features)
        roles = {name: Role.CATEGORY for name in categorical if isinstance(name, str)}
        ignored = _with_and_without(root, mapping.ignore)
        include = _with_and_without(root, mapping.include)
        roles |= {name: Role.IGNORED for name in roles if is_within(name, ignored)}
        roles |= {name: Role.IGNORED for name in roles if include and not is_within(name, include)}
        roles |= dict.fromkeys(ignored, Role.IGNORED)
        roles |= {path: role for role in reversed(PART_ROLES) if (path := getattr(mapping, role))}
        return cls(roles, (), mapping.features, include, mapping.id_from_key, mapping.missing, guessed=False)

    def under(self, mapping: EventMapping, categorical: Iterable[Feature] = ()) -> "Plan":
        """The plan with these settings. What they leave at its default stays as it is."""
        if not self.guessed:
            return Plan.unguessed(mapping, [*self.categorical, *categorical])
        same_features = not mapping.features or unwrapped(mapping.features) == (self.features or "")
        features = self.features if same_features else mapping.features
        names = [*self.roles, *self.spellings]
        overrides = Overrides(mapping, names, features, self.roles, self.spellings)
        roles, include = overrides.features(self.roles, categorical)
        roles |= {name: role for name, role in self.roles.items() if role in PART_ROLES}
        for role in overrides.stated_parts():
            if not set(paths := overrides.part(role)) <= set(self.having(role)):
                roles |= dict.fromkeys(self.having(role), Role.IGNORED) | dict.fromkeys(paths, role)
        check_against(self.roles, roles)
        styles = {name: style.with_decimal(mapping.decimal) for name, style in self.number_styles.items()}
        return replace(
            self,
            roles=roles,
            features=features,
            include=include or self.include,
            number_style=self.number_style.with_decimal(mapping.decimal),
            number_styles=styles,
            id_from_key=mapping.id_from_key or self.id_from_key,
            missing=self.missing if mapping.missing == MISSING_WORDS else mapping.missing_words,
        )

    def store_in(self, model: StreamingGNB) -> None:
        """What the model's first source settled stays, so that a setting lasts for one run only."""
        first = Plan.of(model) if "plan" in model.metadata else self
        new = {name: role for name, role in self.roles.items() if name not in first.roles}
        plan = replace(first, roles=first.roles | new, warnings=())
        model.metadata["plan"] = msgspec.json.decode(msgspec.json.encode(plan))

    def having(self, *roles: Role) -> list[str]:
        return [name for name, role in self.roles.items() if role in roles]

    def column(self, role: Role) -> str | None:
        return next(iter(self.having(role)), None)

    def name_of(self, path: str) -> str:
        """The name of the feature at this path."""
        return self.spellings.get(name := path.removeprefix(self.root), name)

    def style_of(self, name: str) -> NumberStyle:
        return self.number_styles.get(name, self.number_style)

    @property
    def root(self) -> str:
        return root_of(self.features)

    @property
    def categorical(self) -> tuple[str, ...]:
        return tuple(self.having(Role.CATEGORY))

    @property
    def has_features(self) -> bool:
        return any(role in FEATURE_ROLES for role in self.roles.values())

    @property
    def has_decimal_commas(self) -> bool:
        return not all(style.is_plain for style in (self.number_style, *self.number_styles.values()))

    def describe(self) -> Iterator[str]:
        for role in Role:
            if names := self.having(role):
                yield f"{_HEADINGS.get(role, f'not used ({role})')}: {listed(names, 30)}"
        if not self.guessed:
            yield "numbers: all other fields"
        yield from (f"warning: {warning}" for warning in self.warnings)


def _with_and_without(root: str, paths: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for path in paths for name in (path, path.removeprefix(root))))
