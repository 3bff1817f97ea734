"""A log -> its failures -> their causes."""
