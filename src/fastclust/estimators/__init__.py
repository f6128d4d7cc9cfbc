"""The scikit-learn front doors, one class a file."""
