"""The algorithms, as plain functions from checked arrays to frozen results."""
