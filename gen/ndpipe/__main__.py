"""`python -m ndpipe`."""

import sys

from ndpipe.cli import main

if __name__ == "__main__":
    sys.exit(main())
