"""From a dataset to a calibrated bundle."""

from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING

import numpy as np

from milterguard.config import Settings
from milterguard.errors import InputError
from milterguard.models.bundle import Bundle
from milterguard.models.layer1 import Floats
from milterguard.policy.budgets import HamScores, ham_needed
from milterguard.train.calibration import MIN_CAMPAIGNS, ham_scores
from milterguard.train.dataset import Dataset, Flags
from milterguard.train.folds import folds_of, has_collections
from milterguard.train.layer1 import fit_layer1

if TYPE_CHECKING:
    from milterguard.worker.encoder import Encoder


@dataclass(frozen=True)
class Trained:
    """A bundle, with each training message's log-odds from models that were not fitted on it."""

    bundle: Bundle
    layer1_log_odds: Floats
    cascade_log_odds: Floats | None

    @property
    def log_odds(self) -> Floats:
        return self.layer1_log_odds if self.cascade_log_odds is None else self.cascade_log_odds


def require_enough(dataset: Dataset) -> None:
    for name, side in (("ham", ~dataset.is_junk), ("spam or phish", dataset.is_junk)):
        if (distinct := len(np.unique(dataset.campaigns[side]))) < MIN_CAMPAIGNS:
            raise InputError(
                f"training needs at least {MIN_CAMPAIGNS} distinct messages of {name}; "
                f"found {distinct} among {side.sum()}, near-copies counting once"
            )


def sample_of(dataset: Dataset, first: Floats, cascade: Floats | None, rows: Flags) -> HamScores:
    return ham_scores(
        first[rows], None if cascade is None else cascade[rows], dataset.campaigns[rows]
    )


def train(
    dataset: Dataset, settings: Settings, base: Bundle | None, encoder: "Encoder | None"
) -> Trained:
    """Without an encoder, the bundle has layer 1 alone."""
    require_enough(dataset)
    folds = folds_of(dataset)
    layer1 = fit_layer1(dataset, folds, base.layer1 if base else None)
    head = cascade = None
    if encoder:
        from milterguard.train.head import fit_head

        base_head = base.head if base and base.head and encoder.matches(base.head.probe) else None
        head, cascade = fit_head(dataset, folds, layer1, encoder, base_head, settings)
    first, ham = layer1.held_out_log_odds, ~dataset.is_junk
    samples = [sample_of(dataset, first, cascade, ham)]
    if has_collections(dataset, junk=False):
        # A mixture of collections is no site's mail, and its lists would flatter the threshold.
        hard = ham & ~np.array([example.is_conversation for example in dataset.examples])
        if len(np.unique(dataset.campaigns[hard])) >= ham_needed(0.005, 0.95):
            samples.append(sample_of(dataset, first, cascade, hard))
    about = {
        "trained": date.today().isoformat(),
        "messages": {str(label): int((dataset.labels == label).sum()) for label in dataset.seen},
        "built_on": base.id if base else None,
    }
    return Trained(Bundle(layer1.model, head, tuple(samples), True, about), first, cascade)
