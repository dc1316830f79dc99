"""The model together with all that is added to its scores."""

import numpy as np

from dglwa.errors import InputError
from dglwa.nn.link_model import LinkModel
from dglwa.nn.predictor import Bonus, Predictor
from dglwa.nn.scans import Scan
from dglwa.prediction.sources.base import bonus_of


class Ensemble(Predictor):
    """The bonus is that of the blend or of the reranker. Without one it is the model alone."""

    def __init__(self, model: LinkModel, bonus: Bonus | None = None) -> None:
        self.model, self.schema, self._bonus = model, model.schema, bonus
        self.trained_on = model.trained_on

    @property
    def bonus(self) -> Bonus | None:
        return self._bonus

    def scan(self) -> Scan:
        return self.model.scan()

    def score_answers(
        self, anchor: np.ndarray, directed: np.ndarray, answer: np.ndarray
    ) -> np.ndarray:
        scores, added = self.score_rows(anchor, directed, answer[:, None])
        return np.asarray(scores + added)[:, 0]

    def score_rows(
        self, anchor: np.ndarray, directed: np.ndarray, answers: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """For a row of answers to each query: the model's scores, and what is added to them."""
        k = answers.shape[1]
        scores = self.model.score_answers(anchor.repeat(k), directed.repeat(k), answers.ravel())
        if not np.isfinite(scores).all():
            raise InputError("The model gives scores that are not finite.")
        scores = scores.reshape(answers.shape)
        if self.bonus is None:
            return scores, np.zeros_like(scores)
        return scores, bonus_of(self.bonus, self.schema, anchor, directed, answers)
