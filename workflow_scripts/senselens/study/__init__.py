"""A study: the config's shared keys, the models and tasks that they name, and what a stage must offer."""
