"""The tools with which checks train a model, through `Trainer` and by hand. They import torch."""
