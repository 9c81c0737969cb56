"""Turns held-out ham scores into the samples that a bundle stores. Needs NumPy alone."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from milterguard.corpus import StoredMail
from milterguard.errors import InputError, LimitError, ModelError
from milterguard.features import view_of
from milterguard.message import read_message
from milterguard.models.bundle import Bundle
from milterguard.policy.budgets import HamScores, Scores
from milterguard.progress import track
from milterguard.scan import Scanner
from milterguard.train.campaigns import campaigns_of, sketch_of

MIN_CAMPAIGNS = 10


def ham_scores(layer1: Scores, cascade: Scores | None, campaigns: NDArray[np.int64]) -> HamScores:
    """Every message shapes the distribution, but only distinct campaigns count as evidence.

    A hundred copies of a notice are a hundred possible false positives and one observation, so
    the scores are thinned to one quantile a campaign, always rounding towards the stricter.
    """
    distinct = len(np.unique(campaigns))
    picks = (np.arange(1, distinct + 1) * len(layer1) + distinct - 1) // distinct - 1
    return HamScores(np.sort(layer1)[picks], None if cascade is None else np.sort(cascade)[picks])


def calibrate(scanner: Scanner, ham: Iterable[StoredMail]) -> tuple[Bundle, list[str]]:
    """The scanner's bundle with thresholds from this ham, and the messages that were left out."""
    scores, sketches, left_out = [], [], []
    for mail in track(ham, "Scoring ham"):
        try:
            measured = scanner.measure(mail.raw)
        except LimitError as error:
            left_out.append(f"{mail.place}: {error}")
            continue
        if measured is None:
            left_out.append(f"{mail.place}: a GTUBE test message")
        elif measured.fallback:
            raise ModelError(f"{mail.place}: the second layer did not answer ({measured.fallback})")
        else:
            scores.append((measured.layer1_log_odds, measured.assessment.log_odds))
            sketches.append(sketch_of(view_of(read_message(mail.raw))))
    campaigns = campaigns_of(sketches)
    if (distinct := len(np.unique(campaigns))) < MIN_CAMPAIGNS:
        raise InputError(
            f"calibration needs at least {MIN_CAMPAIGNS} distinct ham messages; found {distinct}"
        )
    layer1, cascade = np.array(scores).T
    sample = ham_scores(layer1, cascade if scanner.bundle.head else None, campaigns)
    return replace(scanner.bundle, calibration=(sample,), is_site_ham=True), left_out
