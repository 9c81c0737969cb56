"""The second layer: attachments, the encoder and the fusion head, and the servers around them."""
