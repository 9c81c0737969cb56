"""A mail filter for Postfix and Sendmail that keeps a stated false-positive budget."""
