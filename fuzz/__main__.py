"""Fuzzes one target with atheris.

    python -m fuzz TARGET FOLDER [-max_total_time=600] [libFuzzer's other options]

FOLDER keeps the inputs that it finds, and any that crashes or takes over five seconds.
"""

import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["milterguard"]):
    from fuzz.seeds import seeds_for
    from fuzz.targets import TARGETS

if len(sys.argv) < 3 or sys.argv[1] not in TARGETS:
    sys.exit(f"{__doc__}\nTARGET is one of {', '.join(TARGETS)}.")
name, folder, *options = sys.argv[1:]
Path(folder).mkdir(parents=True, exist_ok=True)
for number, seed in enumerate(seeds_for(name)):
    Path(folder, f"seed-{number}").write_bytes(seed)
defaults = ["-max_total_time=600", "-timeout=5", "-max_len=16384", f"-artifact_prefix={folder}/"]
atheris.Setup([sys.argv[0], folder, *defaults, *options], TARGETS[name])
atheris.Fuzz()
