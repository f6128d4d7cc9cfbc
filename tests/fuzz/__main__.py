"""The runner has its own module, because worker processes cannot import a package's __main__."""

import sys

from fuzz.runner import main

if __name__ == "__main__":
    sys.exit(main())
