"""What the models read of a message. Training and serving share every line of it."""

from collections.abc import Collection
from typing import NamedTuple

from milterguard.features.signals import signals_of
from milterguard.features.tokens import Tokens, tokens_of
from milterguard.features.view import View, view_of

# Stored in bundles. Whatever changes a token's column needs a new version beside this one.
FEATURE_VERSION = 1

__all__ = ["FEATURE_VERSION", "Features", "View", "features_of", "view_of"]


class Features(NamedTuple):
    tokens: Tokens
    signals: frozenset[str]


def features_of(view: View, server_ids: Collection[str] = ()) -> Features:
    return Features(tokens_of(view), signals_of(view, server_ids))
