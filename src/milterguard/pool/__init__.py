"""The milter's side of the worker pool: what is asked, what comes back, and two transports."""
