"""Time and memory for training layer 1 on a tenth of the mail, on all of it, and on it ten times.

python benchmarks/training.py LABELLED_DIR
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from milterguard.corpus import labelled_mail


def train(name: str, folders: list[Path], work: Path) -> None:
    command = [sys.executable, "-m", "milterguard", "train", *folders, "--fresh", "--layer2=off"]
    started = time.perf_counter()
    process = subprocess.Popen([*command, "--out", work / "model"], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    outcome = "failed" if status else f"{usage.ru_maxrss / 1e6:.1f} GB"
    print(f"{name}: {time.perf_counter() - started:.0f} s, {outcome}", flush=True)


def main(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        for number, one in enumerate(labelled_mail([folder], {}, [])):
            if number % 10 == 0:
                file = work / "tenth" / one.label / one.collection / f"{number}.eml"
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(one.raw)
        train("A tenth", [work / "tenth"], work)
        train(f"All {number + 1:,}", [folder], work)
        train("Ten times", [folder] * 10, work)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
