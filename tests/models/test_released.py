"""What a release stored must mean the same in every later one."""

import json
import shutil
import time
from pathlib import Path

import numpy as np
import pytest

from milterguard.config import Settings
from milterguard.features.tokens import tokens_of
from milterguard.features.view import view_of
from milterguard.feedback.activity import Cell, recent_activity
from milterguard.feedback.reports import Reports
from milterguard.message import read_message
from milterguard.models.registry import serving_bundle
from milterguard.scan import Scanner

RELEASED = sorted((Path(__file__).parent / "released").iterdir())


@pytest.mark.parametrize("stored", RELEASED, ids=lambda folder: folder.name)
def test_released_state_opens_whole(stored, tmp_path, monkeypatch):
    expected = json.loads((stored / "expected.json").read_text())
    raw = (stored / "reported.eml").read_bytes()
    monkeypatch.setattr(time, "time", lambda: expected["written"])
    settings = Settings(state_dir=shutil.copytree(stored, tmp_path / "state"))
    bundle = serving_bundle(settings)
    assert bundle.id == expected["id"]
    tokens = tokens_of(view_of(read_message(raw)))
    assert bundle.layer1.text_log_odds(tokens) == pytest.approx(expected["text"], abs=1e-4)
    assert bundle.head.meaning(np.ones_like(bundle.head.probe), False)[0] == pytest.approx(
        expected["meaning"], abs=1e-4
    )
    assert (
        Scanner(bundle, settings, None, Reports(settings)).scan(raw).reasons[0] == "reported-phish"
    )
    assert recent_activity(settings.state_dir, 1) == {Cell("ham", "tag", 5): 1}
