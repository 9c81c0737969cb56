"""What the site tells the filter: users' reports, and counts of the daemon's own verdicts."""
