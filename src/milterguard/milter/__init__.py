"""The daemon: a supervisor, and the pymilter processes that it keeps."""
