"""Typed settings, read from YAML. Every error names the file, the key and what would be right."""

from milterguard.config.settings import Budgets, Layer2, Nats, Settings, Thresholds, load_settings
from milterguard.config.values import SocketAddress

__all__ = ["Budgets", "Layer2", "Nats", "Settings", "SocketAddress", "Thresholds", "load_settings"]
