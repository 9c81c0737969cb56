import json
import time
from argparse import Namespace
from collections import Counter
from typing import Any

from milterguard.cli.model import describe_model
from milterguard.cli.options import settings_from
from milterguard.cli.output import say
from milterguard.config import Settings, SocketAddress
from milterguard.corpus import LABELS
from milterguard.feedback.activity import Cell, recent_activity
from milterguard.feedback.reports import DAY_S, Reports
from milterguard.models.registry import serving_bundle
from milterguard.policy.drift import MIN_MESSAGES, QUANTILES, Bands, contradicts_budget
from milterguard.policy.verdict import Action
from milterguard.sockets import is_listening

DRIFT_DAYS = 7
BUDGET_DAYS = 30

Status = dict[str, Any]


def run(arguments: Namespace) -> int:
    status = _gather(settings_from(arguments))
    if arguments.json:
        print(json.dumps(status))
    elif arguments.metrics:
        print(_metrics(status), end="")
    else:
        for line in _sentences(status):
            say(line)
    return 0


def _gather(settings: Settings) -> Status:
    bundle, reports = serving_bundle(settings), Reports(settings)
    bands, week = (
        Bands(bundle.calibration.ham.layer1),
        recent_activity(settings.state_dir, DRIFT_DAYS),
    )
    shift = bands.shift(
        [week[Cell(bands.name, "accept", band)] for band in range(len(QUANTILES) + 1)]
    )
    verdicts = Counter(dict.fromkeys(map(str, Action), 0))
    for cell, count in recent_activity(settings.state_dir, BUDGET_DAYS).items():
        verdicts[cell.action] += count
    kept, recent = reports.counts(), reports.counts(time.time() - BUDGET_DAYS * DAY_S)
    mistakes = recent["ham", "tag"] + recent["ham", "quarantine"]
    return {
        "model": describe_model(bundle, settings),
        "socket": str(settings.milter_socket),
        "milter_running": is_listening(settings.milter_socket),
        "local_worker_running": is_listening(SocketAddress(settings.local_worker)),
        "tag_budget": settings.budgets.tag,
        "verdicts": verdicts,
        "reports": {
            label: sum(n for (kind, _), n in kept.items() if kind == label) for label in LABELS
        },
        "score_shift": shift.size if shift else None,
        "scores_moved": bool(shift and shift.has_moved),
        "reported_false_positives": mistakes,
        "budget_contradicted": contradicts_budget(
            mistakes, verdicts["accept"], settings.budgets.tag
        ),
    }


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())


def _sentences(status: Status) -> list[str]:
    def running(key: str) -> str:
        return "running" if status[key] else "not running"

    model, shift = status["model"], status["score_shift"]
    if shift is None:
        drift = (
            f"not known until {MIN_MESSAGES} messages have been accepted under this calibration."
        )
    elif status["scores_moved"]:
        effect = "up, so the budget may not hold" if shift > 0 else "down, so more could be caught"
        drift = (
            f"scores have moved {effect} (shift {shift:+.0%}). Retrain, or calibrate on recent ham."
        )
    else:
        drift = f"none; accepted mail scores like the calibration mail (shift {shift:+.0%})."
    mistakes = (
        f"Reported false positives in {BUDGET_DAYS} days: {status['reported_false_positives']:,}."
    )
    if status["budget_contradicted"]:
        mistakes += f" That contradicts the budget of {100 * status['tag_budget']:g}%. Retrain."
    return [
        f"Milter: {running('milter_running')} at {status['socket']}.",
        f"Worker on this host: {running('local_worker_running')}.",
        f"Model: {model['id']}, trained {model['trained']}.",
        *model["promise"],
        f"Verdicts in {BUDGET_DAYS} days: {_listed(status['verdicts'])}.",
        f"Reports kept: {_listed(status['reports'])}.",
        f"Drift: {drift}",
        mistakes,
    ]


def _metrics(status: Status) -> str:
    """Prometheus's text format, as node_exporter's textfile collector reads it."""
    labels = {"verdicts": "action", "reports": "label"}
    lines = []
    for name, value in status.items():
        if name in labels:
            samples = [(f'{{{labels[name]}="{key}"}}', count) for key, count in value.items()]
        elif isinstance(value, int | float):
            samples = [("", value + 0)]
        else:
            continue
        lines.append(f"# TYPE milterguard_{name} gauge")
        lines += [f"milterguard_{name}{suffix} {number}" for suffix, number in samples]
    return "\n".join(lines) + "\n"
