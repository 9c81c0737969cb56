"""Compares the second layer's runtimes on the mail that it would judge.

python benchmarks/runtimes.py MODEL LABELLED_DIR
"""

import sys
import time
from pathlib import Path

import numpy as np
import torch

from milterguard.cli.wiring import open_scanner
from milterguard.config import Layer2, Settings
from milterguard.corpus import labelled_mail
from milterguard.models.store import load_bundle

RUNTIMES = [("cpu", "float32"), ("cpu", "int8")] + [("cuda", "float16")] * torch.cuda.is_available()


def main(model: Path, folder: Path) -> None:
    mail, bundle = list(labelled_mail([folder], {}, [])), load_bundle(model)
    reference = None
    for device, precision in RUNTIMES:
        settings = Settings(layer2=Layer2(device=device, precision=precision))
        with open_scanner(bundle, settings, "local") as scanner:
            if reference is None:
                mail = [one for one in mail if scanner.scan(one.raw).layer == 2]
            started = time.perf_counter()
            scores = np.array([scanner.scan(one.raw).score for one in mail])
            each_ms = 1000 * (time.perf_counter() - started) / len(mail)
        reference = scores if reference is None else reference
        is_ham = np.array([one.label == "ham" for one in mail])
        print(
            f"{device} {precision}: {len(mail)} messages at {each_ms:.0f} ms; "
            f"ham tagged {(scores[is_ham] >= 5).sum()}, junk {(scores[~is_ham] >= 5).sum()}; "
            f"against float32: verdicts changed {((scores >= 5) != (reference >= 5)).sum()}, "
            f"largest change of score {np.abs(scores - reference).max():.3f}"
        )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
