"""Finishes a sweep's results with predictions, diagnoses and the ranges of each defect."""
