"""Budgets to thresholds, scores to verdicts, and verdicts to headers. Pure functions."""
