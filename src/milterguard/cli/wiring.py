"""Builds what several commands need from their arguments."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from importlib.util import find_spec

from milterguard.config import Settings, load_settings
from milterguard.models.bundle import Bundle
from milterguard.scan import Scanner, pool_for

_PATIENT_MS = 120_000  # no mail is waiting on an offline command


def settings_from(arguments: Namespace, **overrides: object) -> Settings:
    return load_settings(
        arguments.config, model=arguments.model, state_dir=arguments.state_dir, **overrides
    )


def common_options(arguments: Namespace) -> list[str]:
    """The same settings, for a child process."""
    given = {"config": arguments.config, "model": arguments.model, "state-dir": arguments.state_dir}
    return [f"--{name}={value}" for name, value in given.items() if value]


def worker_is_installed() -> bool:
    return all(find_spec(name) for name in ("torch", "transformers", "pypdfium2"))


@contextmanager
def open_scanner(bundle: Bundle, settings: Settings, layer2: str) -> Iterator[Scanner]:
    if layer2 != "local":
        yield Scanner(bundle, settings, pool_for(settings) if layer2 == "pool" else None)
        return
    from milterguard.worker.service import Service

    patient = replace(settings, layer2=replace(settings.layer2, timeout_ms=_PATIENT_MS))
    with closing(Service(bundle, settings.layer2)) as service:
        yield Scanner(bundle, patient, service)
