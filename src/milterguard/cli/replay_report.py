"""What `replay` prints."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from milterguard.cli.output import print_table, say, verdict_row
from milterguard.corpus import StoredMail
from milterguard.errors import LimitError
from milterguard.message import read_message
from milterguard.policy.rates import describe_rate
from milterguard.replay.run import FAILURES, Summary
from milterguard.replay.wire import Outcome

CHANGE_HEADING = f"{'NOW':<18} {'AGAINST':<18} MESSAGE"

_ACTIONS = ("accept", "tag", "quarantine")
_RATES = {
    "False positives: ham tagged or held": (False, _ACTIONS[1:]),
    "Ham held": (False, _ACTIONS[2:]),
    "Caught: junk tagged or held": (True, _ACTIONS[1:]),
}


def _as_json(outcome: Outcome) -> dict[str, Any]:
    fields: dict[str, Any] = {"action": outcome.action} | outcome.fields
    fields |= {
        key: json.loads(fields[key]) for key in ("score", "probability", "layer") if key in fields
    }
    reasons = fields.get("reasons", "none")
    listed = [] if reasons == "none" else reasons.split(",")
    return fields | {"reasons": listed, "latency_ms": round(outcome.latency_ms, 1)}


def _place(stored: StoredMail) -> dict[str, Any]:
    return {"source": stored.source, "index": stored.index, "label": stored.label}


def _subject(stored: StoredMail) -> str:
    try:
        return read_message(stored.raw).subject[:60]
    except LimitError:
        return ""


def print_outcome(stored: StoredMail, outcome: Outcome, as_json: bool, each: bool) -> None:
    if as_json:
        print(json.dumps(_place(stored) | _as_json(outcome)))
    elif each or outcome.action in FAILURES:
        score, kind, layer = (outcome.fields.get(key, "") for key in ("score", "kind", "layer"))
        reasons = "" if outcome.action == "accept" else ", ".join(_as_json(outcome)["reasons"])
        say(
            verdict_row(
                outcome.action, score, kind, layer, _subject(stored) or stored.place, reasons
            )
        )


def print_change(stored: StoredMail, now: Outcome, against: Outcome, as_json: bool) -> None:
    if as_json:
        print(json.dumps(_place(stored) | _as_json(now) | {"against": _as_json(against)}))
    else:
        before, after = (f"{one.action} {one.fields.get('score', '')}" for one in (now, against))
        say(f"{before:<18} {after:<18} {stored.place} ({_subject(stored)})")


def print_tables(summaries: Sequence[Summary], names: Sequence[str]) -> None:
    total = summaries[0].actions.total()
    actions = dict.fromkeys(
        [*_ACTIONS, *FAILURES, *(name for one in summaries for name in one.actions)]
    )
    counts = (
        (name, *(f"{one.actions[name]:,} ({one.actions[name] / total:.1%})" for one in summaries))
        for name in actions
    )
    say()
    print_table("Verdicts", ("Action", *names), counts)
    if summaries[0].labelled:
        rates = (
            (name, *(describe_rate(*one.share(*which)) for one in summaries))
            for name, which in _RATES.items()
        )
        print_table("Error rates, with 95% intervals", ("", *names), rates)


def print_pace(summary: Summary, elapsed_s: float) -> None:
    total = summary.actions.total()
    median, slow = np.percentile(summary.latencies_ms, [50, 99])
    say(
        f"{total:,} messages at {total / elapsed_s:,.0f} a second. "
        f"Latency: median {median:.1f} ms, 99th percentile {slow:.1f} ms."
    )
    say(f"Layer 2 judged {summary.layers['2']:,}.")
    if summary.fallbacks:
        say(f"Layer 1 stood in for it on {summary.fallbacks:,}; --layer2 local starts a worker.")
