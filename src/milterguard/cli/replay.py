import json
import signal
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from milterguard.cli.output import VERDICT_HEADING, print_table, say, verdict_row, warn
from milterguard.cli.wiring import common_options, settings_from
from milterguard.config import SocketAddress
from milterguard.corpus import LABELS, StoredMail, labelled_mail, read_mail
from milterguard.corpus.labelled import label_paths
from milterguard.errors import InputError, LimitError, MilterguardError
from milterguard.message import read_message
from milterguard.policy.rates import describe_rate
from milterguard.progress import track
from milterguard.replay.client import send_to_milter
from milterguard.replay.daemons import running
from milterguard.replay.postfix import PrivatePostfix
from milterguard.replay.relay import Sink, send_through_postfix
from milterguard.replay.run import FAILURES, Send, Summary, replay
from milterguard.replay.wire import Outcome
from milterguard.sockets import is_listening

_ACTIONS = ("accept", "tag", "quarantine")


def run(arguments: Namespace) -> int:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))  # so children stop
    mail, summary = _mail(arguments), Summary()
    with ExitStack() as stack:
        send = _route(arguments, stack)
        started = time.monotonic()
        results = replay(mail, send, arguments.connections)
        if arguments.each and not arguments.json:
            say(VERDICT_HEADING)
        quiet = not ((arguments.each or arguments.json) and sys.stdout.isatty())
        for stored, outcome in track(results, "Replaying") if quiet else results:
            summary.add(stored.label, outcome)
            _print_one(arguments, stored, outcome)
        elapsed_s = time.monotonic() - started
    if not arguments.json:
        _print_summary(summary, elapsed_s)
    return int(any(summary.actions[failure] for failure in FAILURES))


def _mail(arguments: Namespace) -> Iterator[StoredMail]:
    folders = [path for path in arguments.paths if label_paths(path)]
    plain = [read_mail(path) for path in arguments.paths if path not in folders]
    named = {label: getattr(arguments, label) for label in LABELS}
    mail = chain(*plain, labelled_mail(folders, named, arguments.maildir))
    if (first := next(mail, None)) is None:
        raise InputError("there is no mail to replay; name an mbox, a Maildir or a folder")
    return chain([first], mail)


def _route(arguments: Namespace, stack: ExitStack) -> Send:
    settings_from(arguments)  # so that bad settings are reported here, not by a child
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="milterguard-")))
    postfix = stack.enter_context(closing(PrivatePostfix())) if arguments.postfix else None
    address: SocketAddress = arguments.socket
    if address is None:
        address = postfix.milter_socket if postfix else SocketAddress(folder / "milter.sock")
        options = common_options(arguments)
        if arguments.layer2 == "local":
            options.append(f"--state-dir={folder}")
            try:
                stack.enter_context(running(["worker", *options], folder / "worker.log"))
            except MilterguardError as error:
                warn(f"going on with layer 1 alone, as the daemon would: {error}")
        options += [f"--socket={address}", "--socket-mode=666"]
        options += ["--layer2=off"] if arguments.layer2 == "off" else []
        stack.enter_context(running(["serve", *options], folder / "milter.log"))
    elif not is_listening(address):
        raise InputError(f"no milter is listening at {address}")
    if postfix is None:
        return partial(send_to_milter, address)
    sink = stack.enter_context(closing(Sink()))
    postfix.start(
        sink.port, str(SocketAddress(address.path.absolute()) if address.path else address)
    )
    return partial(send_through_postfix, postfix, sink)


def _print_one(arguments: Namespace, stored: StoredMail, outcome: Outcome) -> None:
    fields = outcome.fields
    reasons = fields.get("reasons", "none")
    if arguments.json:
        numbers = {
            key: json.loads(fields[key])
            for key in ("score", "probability", "layer")
            if key in fields
        }
        place = {"source": stored.source, "index": stored.index, "label": stored.label}
        listed = [] if reasons == "none" else reasons.split(",")
        rest = {"reasons": listed, "latency_ms": round(outcome.latency_ms, 1)}
        print(json.dumps(place | {"action": outcome.action} | fields | numbers | rest))
    elif arguments.each or outcome.action in FAILURES:
        try:
            name = read_message(stored.raw).subject[:60] or stored.place
        except LimitError:
            name = stored.place
        score, kind, layer = (fields.get(key, "") for key in ("score", "kind", "layer"))
        shown = "" if outcome.action == "accept" else reasons.replace(",", ", ")
        say(verdict_row(outcome.action, score, kind, layer, name, shown))


def _print_summary(summary: Summary, elapsed_s: float) -> None:
    total = summary.actions.total()
    actions = dict.fromkeys([*_ACTIONS, *FAILURES, *summary.actions])
    rows = (
        (name, f"{summary.actions[name]:,}", f"{summary.actions[name] / total:.1%}")
        for name in actions
    )
    say()
    print_table("Verdicts", ("Action", "Messages", "Share"), rows)
    if summary.labelled:
        rates = (
            ("False positives: ham tagged or held", summary.share(False, _ACTIONS[1:])),
            ("Ham held", summary.share(False, _ACTIONS[2:])),
            ("Caught: junk tagged or held", summary.share(True, _ACTIONS[1:])),
        )
        print_table(
            "Error rates",
            ("", "Rate (95% interval)"),
            ((name, describe_rate(*share)) for name, share in rates),
        )
    median, slow = np.percentile(summary.latencies_ms, [50, 99])
    say(
        f"{total:,} messages at {total / elapsed_s:,.0f} a second. "
        f"Latency: median {median:.1f} ms, 99th percentile {slow:.1f} ms."
    )
    say(f"Layer 2 judged {summary.layers['2']:,}.")
    if summary.fallbacks:
        say(f"Layer 1 stood in for it on {summary.fallbacks:,}; --layer2 local starts a worker.")
