"""The policy in force, and the verdicts that it gives."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from milterguard.config import Budgets, Thresholds
from milterguard.policy.budgets import HamScores, best_promise, ham_needed, threshold_for

TAG_SCORE = 5.0  # SpamAssassin's convention, which Sieve rules and mail clients assume


class Action(StrEnum):
    ACCEPT = "accept"
    TAG = "tag"
    QUARANTINE = "quarantine"


@dataclass(frozen=True, slots=True)
class Verdict:
    action: Action
    score: float
    probability: float
    kind: str
    layer: int
    model: str
    reasons: tuple[str, ...]


def probability_of(log_odds: float) -> float:
    return 0.5 * (1 + math.tanh(log_odds / 2))


def _log_odds(probability: float) -> float:
    return math.log(probability / (1 - probability))


class Policy:
    def __init__(
        self, samples: Sequence[HamScores], is_site_ham: bool, budgets: Budgets, raw: Thresholds
    ) -> None:
        """The first sample is all the calibration ham; any others are harder parts of it."""
        self._samples, self._budgets, self._raw = samples, budgets, raw
        self._is_site_ham = is_site_ham
        self.ham = len(samples[0].layer1)
        self._tag = self._thresholds(budgets.tag, raw.tag)
        self._quarantine = {1: math.inf, 2: math.inf}
        if raw.quarantine or (is_site_ham and not self._ham_missing(budgets.quarantine)):
            self._quarantine = self._thresholds(budgets.quarantine, raw.quarantine)

    def _ham_missing(self, budget: float) -> int:
        return max(0, ham_needed(budget, self._budgets.confidence) - self.ham)

    def _thresholds(self, budget: float, raw: float | None) -> dict[int, float]:
        if raw:
            return {1: _log_odds(raw), 2: _log_odds(raw)}
        confidence = self._budgets.confidence
        layer1 = cascade = -math.inf
        for sample in self._samples:
            layer1 = max(layer1, threshold_for(sample.layer1, budget, confidence))
            if sample.cascade is not None:
                cascade = max(cascade, threshold_for(sample.cascade, budget, confidence))
        # Layer 1 answers to both, so the budget holds whether the pool is there or away.
        return {1: max(layer1, cascade), 2: cascade}

    def tag_threshold(self, layer: int) -> float:
        return self._tag[layer]

    def judge(self, log_odds: float, layer: int) -> tuple[Action, float]:
        score = TAG_SCORE + log_odds - self._tag[layer]
        if score < TAG_SCORE:
            return Action.ACCEPT, score
        return Action.QUARANTINE if log_odds >= self._quarantine[layer] else Action.TAG, score

    def promise(self) -> list[str]:
        """In plain words, what holds and what is still missing."""
        return [self._tag_promise(), self._quarantine_promise()]

    def _bound(self, budget: float, verb: str) -> str:
        return (
            f"With {100 * self._budgets.confidence:g}% confidence, at most {100 * budget:.3g}% of "
            f"good mail like the {self.ham:,} calibration messages is {verb}."
        )

    def _tag_promise(self) -> str:
        if self._raw.tag:
            return "Tagging uses thresholds.tag, so no budget is promised for it."
        budget = self._budgets.tag
        if missing := self._ham_missing(budget):
            best = self._bound(best_promise(self.ham, self._budgets.confidence), "tagged")
            return f"{best} The tag budget of {100 * budget:g}% needs {missing:,} more ham."
        return self._bound(budget, "tagged")

    def _quarantine_promise(self) -> str:
        if self._raw.quarantine:
            return "Quarantine uses thresholds.quarantine, so no budget is promised for it."
        budget = self._budgets.quarantine
        if not self._is_site_ham:
            needed = ham_needed(budget, self._budgets.confidence)
            return (
                "Those are public mail, not this site's, so quarantine is off until "
                f"`milterguard calibrate` has seen {needed:,} of the site's own ham."
            )
        if missing := self._ham_missing(budget):
            return f"Quarantine is off: its budget of {100 * budget:g}% needs {missing:,} more ham."
        return self._bound(budget, "held")
