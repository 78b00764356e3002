"""Scoring the unlabelled studies by uncertainty, and choosing the next one."""

import math
import os
import random
import time
from collections.abc import Sequence

from fastapi import HTTPException
from monailabel.interfaces.tasks.scoring import ScoringMethod
from monailabel.interfaces.tasks.strategy import Strategy

from monai_climat.errors import UserError
from monai_climat.files import read_json, write_json
from monai_climat_label.datastore import StudyStore
from monai_climat_label.model import Model, chosen_models, predicting
from monai_climat_label.studies import Study
from monai_climat_label.values import Json, Values, fingerprint

AT_ONCE = 16
WAIT_SECONDS = 5  # that a request for the next study may spend on scoring
RESERVED_SECONDS = 600  # for which a study that was handed out is not offered again


def score_studies(model: Model, store: StudyStore, *, seconds: float = math.inf) -> dict[str, Json]:
    """Each unlabelled study's `uncertainty`, or its `problem`. One that time did not allow for has neither.

    A score is kept on disk until the model, the image or the values change.
    """
    file = model.folder / "uncertainty.json"
    earlier = read_json(file) if file.exists() else {}
    version = model.identity()["version"]
    scores: dict[str, Json] = {}
    waiting = []
    for id in store.get_unlabeled_images():
        study = store.catalogue.studies[id]
        if model.uses_images and not study.image:  # the least certain of all, but nothing that a reader could label
            scores[id] = {"problem": "It has no image."}
        elif id in earlier and earlier[id].get("state") == _state(study, store, version):
            scores[id] = earlier[id]
        else:
            scores[id] = {}
            waiting.append(study)
    deadline = time.monotonic() + seconds
    for start in range(0, len(waiting), AT_ONCE):
        if time.monotonic() >= deadline:
            break
        part = waiting[start : start + AT_ONCE]
        for study, score in zip(part, _score(model, store, part), strict=True):
            scores[study.id] = score | {"state": _state(study, store, version)}
    if scores != earlier:
        write_json(file, scores)
    return scores


def _case(study: Study, store: StudyStore) -> Values:
    return store.cases.values(study, store.cases.usual_side(study))


def _state(study: Study, store: StudyStore, version: str) -> str:
    changed_at = os.stat(study.image).st_ctime_ns if os.path.exists(study.image) else None
    return fingerprint(version, _case(study, store), changed_at)


def _score(model: Model, store: StudyStore, studies: list[Study]) -> list[Json]:
    """All together or, if one is refused, each alone."""
    try:
        for study in studies:
            store.catalogue.require_inside(study)
        with predicting():
            return [{"uncertainty": value} for value in model.uncertainties([_case(one, store) for one in studies])]
    except (UserError, HTTPException) as error:
        if len(studies) == 1:
            return [{"problem": model.wording.reason(error)}]
    return [score for study in studies for score in _score(model, store, [study])]


class UncertaintyScoring(ScoringMethod):
    """Scores every unlabelled study, however long that takes."""

    def __init__(self, models: Sequence[Model]) -> None:
        super().__init__("The entropy of today's grade, or of the findings, for every unlabelled study")
        self.models = models

    def __call__(self, request: Json, datastore: StudyStore) -> Json:
        return {model.name: _counts(score_studies(model, datastore)) for model in chosen_models(self.models, request)}


class MostUncertain(Strategy):
    """Offers the studies in order of uncertainty, and scores some more at each request."""

    def __init__(self, models: Sequence[Model]) -> None:
        super().__init__("The unlabelled study about which the model is least sure")
        self.models = models
        self.offered_at: dict[str, float] = {}

    def info(self) -> Json:
        return super().info() | {"config": {"model": [model.name for model in self.models]}}

    def __call__(self, request: Json, datastore: StudyStore) -> Json | None:
        model = chosen_models(self.models, request)[0]
        scores = score_studies(model, datastore, seconds=WAIT_SECONDS)
        now = time.monotonic()

        def rank(id: str) -> tuple[float, float]:
            """Those not offered lately come first, and among them the least certain."""
            return max(self.offered_at.get(id, -math.inf), now - RESERVED_SECONDS), -scores[id]["uncertainty"]

        scored = [id for id, score in scores.items() if "uncertainty" in score]
        if scored:
            id = min(scored, key=rank)
            self.offered_at[id] = now
            return {"id": id, "uncertainty": scores[id]["uncertainty"], **_counts(scores)}
        for id, score in scores.items():
            if "problem" in score:
                tried = f"'{model.name}' can answer none of the unlabelled studies tried so far."
                raise UserError(f"{tried} {id}: {score['problem']}")
        return None


class AnyUnlabelled(Strategy):
    """Offers a study at random. The stock strategy asks the datastore about every study first."""

    def __init__(self) -> None:
        super().__init__("An unlabelled study at random")

    def __call__(self, request: Json, datastore: StudyStore) -> Json | None:
        ids = datastore.get_unlabeled_images()
        return {"id": random.choice(ids)} if ids else None


def _counts(scores: dict[str, Json]) -> dict[str, int]:
    scored = sum("uncertainty" in score for score in scores.values())
    refused = sum("problem" in score for score in scores.values())
    return {"scored": scored, "unanswerable": refused, "not_yet_scored": len(scores) - scored - refused}
