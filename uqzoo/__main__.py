"""`python -m uqzoo`."""

import sys

from uqzoo.cli import main

if __name__ == "__main__":
    sys.exit(main())
