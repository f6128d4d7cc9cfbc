"""One interface to each method, for the command and `select_k`. `_registry.py` lists them."""
