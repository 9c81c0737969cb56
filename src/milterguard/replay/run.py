"""Drives a replay over several connections, and sums up what happened."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

from milterguard.corpus import StoredMail
from milterguard.replay.wire import Outcome

Send = Callable[[bytes, int], Outcome]

FAILURES = ("unscanned", "deferred", "lost")


def replay(
    mail: Iterable[StoredMail], routes: Sequence[Send], connections: int
) -> Iterator[tuple[StoredMail, list[Outcome]]]:
    """Each message's outcome on every route, in the archive's order, reading a little ahead."""
    pending: deque[tuple[StoredMail, list[Future[Outcome]]]] = deque()

    def oldest() -> tuple[StoredMail, list[Outcome]]:
        stored, outcomes = pending.popleft()
        return stored, [outcome.result() for outcome in outcomes]

    with ThreadPoolExecutor(connections) as threads:
        for number, stored in enumerate(mail, 1):
            pending.append((stored, [threads.submit(send, stored.raw, number) for send in routes]))
            if len(pending) >= 4 * connections:
                yield oldest()
        while pending:
            yield oldest()


@dataclass
class Summary:
    actions: Counter[str] = field(default_factory=Counter)
    layers: Counter[str] = field(default_factory=Counter)
    labelled: Counter[tuple[bool, str]] = field(default_factory=Counter)  # by (is junk, action)
    fallbacks: int = 0
    latencies_ms: list[float] = field(default_factory=list)

    def add(self, label: str | None, outcome: Outcome) -> None:
        self.actions[outcome.action] += 1
        self.layers[outcome.fields.get("layer", "")] += 1
        self.fallbacks += "pool-" in outcome.fields.get("reasons", "")
        self.latencies_ms.append(outcome.latency_ms)
        if label:
            self.labelled[label != "ham", outcome.action] += 1

    def share(self, is_junk: bool, actions: tuple[str, ...]) -> tuple[int, int]:
        """How many of one class met these actions, and how many there were."""
        total = sum(count for (junk, _), count in self.labelled.items() if junk == is_junk)
        return sum(self.labelled[is_junk, action] for action in actions), total
