"""`python -m sepspline` is the `sepspline` command."""

import sys

from sepspline.cli import main

if __name__ == "__main__":
    sys.exit(main())
