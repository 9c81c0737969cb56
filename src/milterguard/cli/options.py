"""The options that every command takes."""

from argparse import Namespace
from dataclasses import replace

from milterguard.config import Nats, Settings, load_settings


def settings_from(arguments: Namespace, **overrides: object) -> Settings:
    given = {"model": arguments.model, "state_dir": arguments.state_dir}
    given["mta_config"] = getattr(arguments, "mta_config", None)
    settings = load_settings(arguments.config, **given | overrides)
    if private := getattr(arguments, "worker_socket", None):  # a replay's own worker
        return replace(
            settings, worker_socket=private, layer2=replace(settings.layer2, nats=Nats())
        )
    return settings


def common_options(arguments: Namespace) -> list[str]:
    """The same settings, for a child process."""
    given = {"config": arguments.config, "model": arguments.model, "state-dir": arguments.state_dir}
    return [f"--{name}={value}" for name, value in given.items() if value]
