"""The tools with which checks load, run and compare models. Most of them import torch."""
