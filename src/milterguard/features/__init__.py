"""What the models read of a message. Training and serving share every line of it."""
