"""Plain functions from evaluations to typed estimates, comparisons and trends. Start with `judge_study`."""
