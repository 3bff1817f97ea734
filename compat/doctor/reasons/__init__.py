"""The reasons for and against one attention path on one device, by where each of them lies."""
