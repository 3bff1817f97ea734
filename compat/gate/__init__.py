"""Is a version bump safe, and if not, since which release?"""
