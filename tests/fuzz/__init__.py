"""Fuzz tests on generated inputs: each must give a valid result or a clear error."""
