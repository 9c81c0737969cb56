"""What an operator does around the daemon: setting it up, checking it, and tending held mail."""
