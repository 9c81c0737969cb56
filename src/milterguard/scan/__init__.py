"""The one path from bytes to a verdict, shared by the daemon, `scan`, `replay` and calibration."""

from milterguard.scan.scanner import Scanner, patient, pool_for

__all__ = ["Scanner", "patient", "pool_for"]
