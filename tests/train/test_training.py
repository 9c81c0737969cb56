from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binom

from milterguard.config import Budgets, Layer2, Settings
from milterguard.corpus import StoredMail, labelled_mail
from milterguard.errors import InputError
from milterguard.scan import Scanner
from milterguard.train import dataset as dataset_module
from milterguard.train.calibration import calibrate, ham_scores
from milterguard.train.dataset import Dataset
from milterguard.train.folds import folds_of
from milterguard.train.pipeline import train
from tests.support.mail import HAM, synthetic


def stored(label, raws, collection=""):
    return [StoredMail("m", index, raw, label, collection) for index, raw in enumerate(raws)]


def site(ham, junk, seed=0):
    return stored("ham", synthetic(False, ham, seed)) + stored("spam", synthetic(True, junk, seed))


def flagged(scanner, raws):
    return np.mean([scanner.scan(raw).action != "accept" for raw in raws])


def test_budget_holds_on_new_mail_through_the_whole_pipeline():
    settings = Settings(budgets=Budgets(tag=0.05, confidence=0.9))
    fresh, rates = list(synthetic(False, 1_500, seed=99)), []
    for seed in range(10):
        with Dataset(site(150, 80, seed)) as dataset:
            scanner = Scanner(train(dataset, settings, None, None).bundle, settings, None)
        rates.append(flagged(scanner, fresh))
    assert sum(rate > 0.05 for rate in rates) <= binom.ppf(0.95, 10, 0.1)
    assert 0.005 < np.mean(rates) < 0.05
    assert flagged(scanner, synthetic(True, 200, seed=99)) > 0.6


def test_near_copies_stay_on_one_side_of_every_fold():
    originals = list(synthetic(True, 30))
    copies = stored("spam", [raw + b"Bye Pat\r\n" for raw in originals])
    with Dataset(
        stored("spam", originals) + copies + stored("ham", synthetic(False, 30))
    ) as dataset:
        assert len(set(dataset.campaigns)) == 60
        folds = folds_of(dataset)
        assert sorted(np.concatenate([fold.held_out for fold in folds])) == list(range(90))
        for fitted, held_out in folds:
            assert not set(dataset.campaigns[fitted]) & set(dataset.campaigns[held_out])


def test_collections_of_direct_ham_are_left_out_whole():
    ham = [
        one for seed in range(6) for one in stored("ham", synthetic(False, 9, seed), f"shop{seed}")
    ]
    with Dataset(ham + stored("spam", synthetic(True, 20))) as dataset:
        for fold in folds_of(dataset):
            fitted, held_out = ({dataset.examples[row].collection for row in rows} for rows in fold)
            assert fitted & held_out == {""}


def test_copies_shape_the_threshold_but_add_no_confidence():
    thinned = ham_scores(np.array([9.0] * 90 + list(range(9))), None, 10).layer1
    assert list(thinned) == [9] * 10


def test_copies_of_one_message_calibrate_nothing(scanner):
    with pytest.raises(InputError, match="found 1"):
        calibrate(scanner, stored("ham", [HAM] * 3_000))


def test_training_mail_cannot_calibrate_its_own_model():
    with Dataset(site(40, 20)) as dataset:
        scanner = Scanner(train(dataset, Settings(), None, None).bundle, Settings(), None)
        with pytest.raises(InputError, match="was trained on 60 of these"):
            train(dataset, Settings(), scanner.bundle, None)
    bundle, left_out = calibrate(scanner, stored("ham", synthetic(False, 55)))
    assert len(bundle.calibration.ham.layer1) == 15
    assert left_out[0].startswith("40 messages that the model was trained on")


def test_large_archive_is_sampled(monkeypatch):
    monkeypatch.setattr(dataset_module, "MAX_PER_LABEL", 20)
    with Dataset(site(100, 15)) as dataset:
        assert (len(dataset), dataset.seen["ham"]) == (35, 100)


def test_cascade_is_calibrated_as_it_serves_and_resumes_from_its_cache(
    starter, service, folder, monkeypatch, request
):
    settings = Settings(state_dir=folder, budgets=Budgets(tag=0.05), layer2=Layer2(escalate=0.2))
    with Dataset(site(100, 50)) as dataset:
        trained = train(dataset, settings, starter, service.encoder)
        assert 0.1 < (trained.cascade_log_odds != trained.layer1_log_odds).mean() <= 0.2
        assert len(trained.bundle.layer1.members) == len(trained.bundle.head.networks) == 2
        with monkeypatch.context() as patch:
            patch.setattr(service.encoder, "encode", None)
            assert train(dataset, settings, starter, service.encoder).bundle.id == trained.bundle.id
    service.switch_to(trained.bundle)
    request.addfinalizer(lambda: service.switch_to(starter))
    scanner = Scanner(trained.bundle, replace(settings, layer2=Layer2(timeout_ms=60_000)), service)
    assert flagged(scanner, synthetic(False, 200, seed=1)) < 0.08
    assert flagged(scanner, synthetic(True, 100, seed=1)) > 0.5


def test_real_mail_is_caught_within_the_budget(corpus):
    with Dataset(labelled_mail([corpus / "spamassassin/train"], {}, [])) as dataset:
        scanner = Scanner(train(dataset, Settings(), None, None).bundle, Settings(), None)
    test = list(labelled_mail([corpus / "spamassassin/test"], {}, []))
    ham = [mail.raw for mail in test if mail.label == "ham"]
    assert flagged(scanner, ham) * len(ham) <= binom.ppf(0.975, len(ham), 0.005)
    assert flagged(scanner, (mail.raw for mail in test if mail.label != "ham")) >= 0.9
