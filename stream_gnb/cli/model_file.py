"""The model of `run`: resumed from `--model` where that file exists, else new."""

import os
from pathlib import Path

from stream_gnb.cli.settings import Settings
from stream_gnb.errors import InvalidSetting, ModelFileError, quoted
from stream_gnb.files import Plan
from stream_gnb.model import StreamingGNB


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

    def model_for(self, plan: Plan) -> StreamingGNB:
        return self.saved or self._table.build(plan.categorical)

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
                    f"--{name.replace('_', '-')} is {quoted(asked)}, but {self._path} was made with "
                    f"{'none' if actual is None else quoted(actual)}. Drop the option, or start a new model."
                )
