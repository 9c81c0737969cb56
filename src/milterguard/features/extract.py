"""Layer 1's input: a message's tokens and signals."""

from collections.abc import Collection
from typing import NamedTuple

from milterguard.features.signals import signals_of
from milterguard.features.tokens import Tokens, tokens_of
from milterguard.features.view import View, prose_of

# Stored in bundles. Whatever changes a token's column needs a new version beside this one.
FEATURE_VERSION = 1


class Features(NamedTuple):
    tokens: Tokens
    signals: frozenset[str]
    text: str  # for a recipe's parts, which have vocabularies of their own


def features_of(view: View, server_ids: Collection[str] = ()) -> Features:
    return Features(tokens_of(view), signals_of(view, server_ids), prose_of(view))
