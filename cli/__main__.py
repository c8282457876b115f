"""`python -m kostal.cli`, which `torchrun` can start."""

import sys

from .main import main

if __name__ == "__main__":
    sys.exit(main())
