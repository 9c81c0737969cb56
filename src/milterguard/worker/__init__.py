"""The second layer: attachments, the encoder and the fusion head, and the servers around them."""

import os

# Both report usage to their makers by default, and read these only when they are imported.
os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
