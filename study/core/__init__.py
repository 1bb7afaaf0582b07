"""Errors, limits, checks, rounding, random streams and effort. Imports nothing else of ours."""
