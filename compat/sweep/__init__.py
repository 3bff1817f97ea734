"""Turns a matrix into results: plans its sessions, runs them, and records what they found."""
