"""Finds and reads files of documents. Held-out text and the corpus of the audit both use it."""
