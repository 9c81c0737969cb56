from argparse import Namespace
from typing import TYPE_CHECKING

import numpy as np

from milterguard.cli.output import print_table, say, warn
from milterguard.cli.wiring import settings_from, worker_is_installed
from milterguard.config import Settings
from milterguard.config.settings import DEFAULT_ENCODER
from milterguard.corpus import LABELS, labelled_mail
from milterguard.errors import InputError
from milterguard.models.store import check_target, load_bundle, save_bundle
from milterguard.policy.rates import describe_rate
from milterguard.train.dataset import Dataset
from milterguard.train.pipeline import Trained, require_enough, train

if TYPE_CHECKING:
    from milterguard.worker.encoder import Encoder


def run(arguments: Namespace) -> int:
    settings = settings_from(arguments)
    named = {label: getattr(arguments, label) for label in LABELS}
    if not (arguments.folders or arguments.maildir or any(named.values())):
        raise InputError(
            "name the mail to learn from: a labelled DIR, --maildir, or --ham and --spam"
        )
    mail = labelled_mail(arguments.folders, named, arguments.maildir)
    check_target(arguments.out)
    # The `model` setting usually names the model being replaced, which has seen this mail.
    base = None if arguments.fresh else load_bundle(arguments.model)
    with Dataset(mail, settings.trusted_auth_servers) as dataset:
        for problem in dataset.left_out:
            warn(f"left out {problem}")
        require_enough(dataset)
        trained = train(dataset, settings, base, _encoder(arguments.layer2, settings))
    save_bundle(trained.bundle, arguments.out)
    _report(dataset, trained, settings)
    say(f"Wrote model {trained.bundle.id} to {arguments.out}.")
    for sentence in trained.bundle.policy(settings).promise():
        say(sentence)
    return 0


def _encoder(layer2: str | None, settings: Settings) -> "Encoder | None":
    if layer2 is None and not worker_is_installed():
        warn("training layer 1 alone; the second layer needs milterguard[worker]")
    elif layer2 != "off":
        from milterguard.worker.encoder import Encoder

        chosen = settings.layer2
        return Encoder(chosen.encoder or DEFAULT_ENCODER, chosen.device, chosen.precision)
    return None


def _report(dataset: Dataset, trained: Trained, settings: Settings) -> None:
    flagged = trained.flagged(dataset, settings)
    rows = []
    for label in (label for label in LABELS if dataset.seen[label]):
        mine = dataset.labels == label
        distinct = len(np.unique(dataset.campaigns[mine]))
        rate = describe_rate(int(flagged[mine].sum()), int(mine.sum()))
        rows.append((label, f"{dataset.seen[label]:,}", f"{distinct:,}", rate))
    columns = ("Label", "Read", "Distinct", "Tagged or held (95% interval)")
    print_table("Each message, judged by a model that had not seen it", columns, rows)
