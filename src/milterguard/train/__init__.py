"""Fitting and calibration. Only this package imports scikit-learn and SciPy."""
