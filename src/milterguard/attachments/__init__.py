"""Reads attachments in a capped subprocess. Nothing in them is ever run or fetched."""
