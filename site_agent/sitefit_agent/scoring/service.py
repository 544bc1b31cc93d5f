"""The scoring service apart from HTTP: it scores, logs, and only then answers."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from sitefit.domain.codes import Code
from sitefit.errors import BadInput, SitefitError
from sitefit.files import fingerprint, make_private_folder
from sitefit.models.model import Model
from sitefit_agent.data.code.plausibility import SMALLEST_TELLING_SAMPLE
from sitefit_agent.data.dataset import Dataset
from sitefit_agent.scoring.contributions import Contributions
from sitefit_agent.scoring.fields import Asked, Fields
from sitefit_agent.scoring.log import (
    DATASET_FILE,
    Entry,
    LogUnavailable,
    PredictionLog,
    as_dataset,
)
from sitefit_agent.scoring.patient_reader import Patient
from sitefit_agent.scoring.scorer import Prediction, Scorer

Answer = dict[str, Any]


class Judged(NamedTuple):
    """A patient has a prediction, unless their cells cannot be read. One who is refused gets no risk."""

    asked: Asked
    prediction: Prediction | None
    refusal: BadInput | None


@dataclass(frozen=True)
class Loaded:
    """A model that is ready to serve. A request keeps the one that it began with."""

    scorer: Scorer
    fields: Fields
    contributions: Contributions | None
    layout: int

    @property
    def model(self) -> Model:
        return self.scorer.at_horizon

    def judge(self, asked: Asked) -> Judged:
        try:
            return _judged(asked, self.scorer.score_one(asked.cells))
        except BadInput as fault:
            return Judged(asked, None, fault)

    def judge_all(self, asked: Sequence[Asked]) -> list[Judged]:
        """As `predict` reads a file. Where it would stop, only the patients who are the cause are refused."""
        if len(asked) > 1 and not any(each.renamed for each in asked):
            with suppress(BadInput):
                return list(map(_judged, asked, self._together(asked)))
        judged = list(map(self.judge, asked))
        # Many patients can show a change of unit that no one of them does.
        usable = [each.asked for each in judged if each.prediction and not each.asked.renamed]
        try:
            if len(usable) >= SMALLEST_TELLING_SAMPLE:
                self._together(usable)
        except BadInput as fault:
            return [each._replace(refusal=each.refusal or fault) for each in judged]
        return judged

    def _together(self, asked: Sequence[Asked]) -> list[Prediction]:
        """An input that none of them has is a missing value of each, as it would be alone."""
        stated, names = self.scorer.mapping or Dataset(), (each.name for each in self.model.features)
        may_be_empty = {name: stated.column(name).model_copy(update={"impute": True}) for name in names}
        mapping = stated.model_copy(update={"columns": may_be_empty})
        return self.scorer.score_each([each.cells for each in asked], mapping)

    def logged_cells(self, judged: Judged) -> list[Any]:
        """Under the site's headings and in its terms, so that a column of the log has one meaning."""
        cells = judged.asked.cells
        if judged.asked.renamed and judged.prediction:
            values = dict(zip(self.model.features, judged.prediction.values.tolist(), strict=True))
            cells = cells | {
                each.heading: each.as_written(values[each.feature]) for each in judged.asked.renamed
            }
        return list(map(cells.get, self.fields.headings))


class Service:
    """Serves the model that is in a file. If `silent`, it logs each risk and returns none."""

    def __init__(
        self,
        model: Path,
        home: Path,
        *,
        mapping: Dataset | None = None,
        horizon: float | None = None,
        silent: bool = False,
        keep_days: int | None = None,
    ) -> None:
        self.mapping, self.silent = mapping or Dataset(), silent
        self._path, self._horizon = model, horizon
        self._version = fingerprint(model)
        parts = self._prepared()
        make_private_folder(home)
        self.log = PredictionLog(home, keep_days)
        self.loaded = Loaded(*parts, self.log.layout(parts[1].headings))
        if not (home / DATASET_FILE).exists():
            as_dataset(home, _for_cells(self.mapping)).save(home / DATASET_FILE)
        self.model_fault: str | None = None
        self.log_fault: str | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.log.close()

    def predict(self, patients: Sequence[Patient]) -> list[Answer]:
        """An answer for each patient, in order. A malformed request is refused whole, and is not logged."""
        loaded, asked = self.loaded, []
        for number, patient in enumerate(patients, 1):
            try:
                asked.append(loaded.fields.asked(patient))
            except BadInput as fault:
                raise BadInput(f"Patient {number}: {fault}") from None
        return self.answer(loaded, loaded.judge_all(asked))

    def answer(self, loaded: Loaded, judged: Sequence[Judged]) -> list[Answer]:
        """The only way to a risk, so that none leaves that is not in the log."""
        answers = [self._answer(loaded, each) for each in judged]
        try:
            numbers = self.log.append([self._entry(loaded, each) for each in judged])
        except LogUnavailable as fault:
            self.log_fault = str(fault)
            raise
        self.log_fault = None
        return [{"prediction_id": number, **each} for number, each in zip(numbers, answers, strict=True)]

    def reload(self) -> bool:
        """Take up the model's file if it has changed. A file that cannot serve leaves the last in use."""
        if (version := fingerprint(self._path)) == self._version:
            return False
        self._version, old = version, self.loaded
        try:
            parts = self._prepared()
            if _predicts(parts[0].at_horizon) != _predicts(old.model):
                raise BadInput(
                    f"{self._path} now gives {_predicts(parts[0].at_horizon)}, and callers expect "
                    f"{_predicts(old.model)}. Serve it with a home and a port of its own."
                )
            self.loaded, self.model_fault = Loaded(*parts, self.log.layout(parts[1].headings)), None
        except SitefitError as fault:
            self.model_fault = str(fault)
            if isinstance(fault, LogUnavailable):
                self._version = None
        return self.loaded.scorer.model != old.scorer.model

    def _prepared(self) -> tuple[Scorer, Fields, Contributions | None]:
        scorer = Scorer(Model.load(self._path), self._horizon, _for_cells(self.mapping))
        model = scorer.at_horizon
        # A model that cannot predict here says so now, and not to its first patient.
        model.scores(np.empty((0, len(model.features))))
        return scorer, Fields(scorer), Contributions(model) if model.manifest.kind == "logistic" else None

    def _entry(self, loaded: Loaded, judged: Judged) -> Entry:
        asked, prediction, refusal = judged
        score, positive = (
            (prediction.score, prediction.positive) if prediction and not refusal else (None, None)
        )
        is_risk = loaded.model.output == "risk"
        return Entry(
            patient_id=asked.patient_id,
            date=asked.date,
            model=loaded.scorer.model.digest,
            risk=score if is_risk else None,
            score=None if is_risk else score,
            positive=positive,
            silent=self.silent,
            refusal=refusal.code.value if refusal else None,
            layout=loaded.layout,
            cells=loaded.logged_cells(judged),
        )

    def _answer(self, loaded: Loaded, judged: Judged) -> Answer:
        asked, prediction, refusal = judged
        shown = prediction or Prediction(np.empty(0), None, None, [], [], [])
        if self.silent or refusal:
            shown = shown._replace(score=None, positive=None)
        explained = loaded.contributions if shown.score is not None else None
        return {
            "patient_id": asked.patient_id,
            **loaded.scorer.row(shown),
            "imputed": shown.imputed,
            "missing": shown.missing,
            "out_of_range": shown.out_of_range,
            "contributions": explained and explained.of(shown.values),
            "refused": refusal and str(refusal),
            "silent": self.silent,
        }


def _judged(asked: Asked, prediction: Prediction) -> Judged:
    lacking, inputs = prediction.imputed + prediction.missing, len(prediction.values)
    if 2 * len(lacking) > inputs:
        reason = f"{len(lacking)} of the model's {inputs} inputs are missing ({', '.join(lacking)})"
    elif prediction.score is None:
        reason = f"the model has no value to put in place of {', '.join(prediction.missing)}"
    else:
        return Judged(asked, prediction, None)
    refusal = BadInput(f"No risk is given: {reason}. Ask again with more of them.", code=Code.EMPTY_FEATURE)
    return Judged(asked, prediction, refusal)


def _for_cells(mapping: Dataset) -> Dataset:
    """All that a mapping says of a cell. Where the cells come from, and whose they are, a request says."""
    unset = {"from_": None, "codes": (), "take": None, "window": None}
    columns = {name: each.model_copy(update=unset) for name, each in mapping.columns.items()}
    kept = mapping.model_dump(include={"decimal", "date_order", "date_origin", "date_unit", "missing"})
    # A copy remembers its file, which messages name.
    return mapping.model_copy(update=dict(Dataset(**kept)) | {"columns": columns})


def _predicts(model: Model) -> str:
    return f"a {model.output} for {model.outcome}" + (f" by {model.horizon}" if model.horizon else "")
