"""The model of `run`: resumed from `--model` where that file exists, else new."""

import os
from pathlib import Path

from stream_gnb.cli.settings import Settings
from stream_gnb.errors import InvalidSetting, ModelFileError, listed, quoted
from stream_gnb.model import StreamingGNB, Threshold
from stream_gnb.plan import Plan, label_of


class ModelFile:
    """Whatever would stop the save is checked now, before the file is read."""

    def __init__(self, path: Path | None, settings: Settings, learn: bool) -> None:
        self._path, self._table = path, settings.model
        self._loaded = self._read()
        self.saved = None if self._loaded is None else StreamingGNB.from_bytes(self._loaded, str(path))
        in_time = self._table.half_life_seconds is not None
        if self.saved:
            in_time = self.saved.clock == "time" if self.saved.clock else in_time
            self._check_settings(self.saved, in_time, settings.given)
        elif not learn:
            missing = f"{path} does not exist" if path else "none is given"
            raise InvalidSetting(f"--no-learn needs a trained model, but {missing}. Name one with --model.")
        else:
            self._table.build()
        if path and learn and not os.access(path.resolve().parent, os.W_OK):
            raise InvalidSetting(
                f"The model could not be saved: the folder of {path} is missing or read-only."
            )
        self.needs_time = in_time and learn
        self._in_rows = learn and not in_time
        self.threshold = self._threshold(learn)

    def model_for(self, plan: Plan) -> StreamingGNB:
        model = self.saved or self._table.build(plan.categorical)
        if model.half_life and self._in_rows and plan.time_style:
            raise InvalidSetting(
                "The half-life counts rows, but labels are waited for by the file's time. "
                "Use --half-life-seconds, as serve does, or use --delay in place of the wait."
            )
        return model

    def save(self, model: StreamingGNB, plan: Plan) -> None:
        assert self._path is not None
        plan.store_in(model)
        if self._read() != self._loaded:
            spare = self._path.with_name(f"{self._path.name}.{os.getpid()}")
            model.save(spare)
            raise ModelFileError(
                f"Something else wrote {self._path} during this run, so this run's model is in {spare}."
            )
        model.save(self._path)

    def _read(self) -> bytes | None:
        return self._path.read_bytes() if self._path and self._path.exists() else None

    def _threshold(self, learn: bool) -> Threshold | None:
        """With its class as the saved model spells it."""
        threshold = self._table.parsed_threshold()
        if threshold is None or self.saved is None:
            return threshold
        classes = {label_of(label): label for label in self.saved.classes}
        if not learn and threshold.label not in classes:
            raise InvalidSetting(
                f"--threshold names {quoted(threshold.label)}, but the classes of {self._path} are "
                f"{listed(self.saved.classes)}."
            )
        return threshold._replace(label=classes.get(threshold.label, threshold.label))

    def _check_settings(self, saved: StreamingGNB, in_time: bool, given: frozenset[str]) -> None:
        table = self._table
        for name, asked, actual in (
            ("calibrated", table.calibrated, saved.calibrated),
            ("smoothing", table.smoothing, saved.smoothing),
            ("priors", table.build().priors, saved.priors),
            ("adaptive", table.adaptive, saved.adaptive),
            ("half_life", table.half_life, None if in_time else saved.half_life),
            ("half_life_seconds", table.half_life_seconds, saved.half_life if in_time else None),
        ):
            if name in given and asked != actual:
                raise InvalidSetting(
                    f"`{name}` is {_shown(asked)}, but {self._path} was made with "
                    f"{'it ' * isinstance(actual, bool)}{_shown(actual)}. "
                    "Drop the option, or start a new model."
                )


def _shown(value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    return "none" if value is None else quoted(value)
