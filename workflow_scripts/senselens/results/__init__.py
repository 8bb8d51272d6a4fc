"""The typed model of results: what was evaluated, how it was asked, and the outcome of each item.

Two words tell where results come from. Stored results lie in a folder of results, which the workflow reads in
place of scoring a model: an Evaluator's folder, or logs. Logged results are the stored ones that another tool
wrote: lm-eval, Inspect, or whatever made a plain table.
"""
