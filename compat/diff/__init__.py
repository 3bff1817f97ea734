"""Carries out `compat diff`: does one model do the same under two releases of a package?"""
