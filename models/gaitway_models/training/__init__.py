"""The trainer: from a recipe and a dataset to a bundle. Start at `trainer.train`."""
