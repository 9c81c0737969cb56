"""Sends stored mail through a real milter socket or a private Postfix, and never to anyone."""
