"""`python -m semkit`."""

import sys

from semkit.cli import main

sys.exit(main())
