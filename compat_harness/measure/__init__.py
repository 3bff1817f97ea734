"""The tools with which checks load, run and compare models. All but `comparison` import torch."""
