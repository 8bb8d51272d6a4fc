"""The report's sentences on a study's verdicts."""
