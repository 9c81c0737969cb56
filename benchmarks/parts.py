"""Tries each kind of member against the default's layer 1, with whole sources left out.

python benchmarks/parts.py LABELLED_DIR
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from milterguard.config.recipe import MODELS

RECIPE = "balance: weights\ncalibration: 10%\nstack: {{holdout: 10%}}\nmembers: [{{model: {}}}]\n"


def main(mail: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "milterguard", "evaluate", mail, "--json", "--layer2=off"]
        command += ["--split=source", "--folds=3", "--recipe=default"]
        for model in MODELS:
            recipe = RECIPE.replace("weights", "oversample") if model == "knn" else RECIPE
            Path(folder, model).write_text(recipe.format(model))
            command.append(f"--recipe={folder}/{model}")
        summary = json.loads(subprocess.check_output(command))
    for model in summary["models"]:
        print(
            f"{Path(model['name']).name}: 1-AUC {1 - model['auc']:.2%}; caught "
            f"{model['caught']:.1%} with {model['false_positives']:.2%} false positives"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
