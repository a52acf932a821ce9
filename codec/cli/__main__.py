"""`python -m codec.cli` is `smdc`."""

import sys

from codec.cli import main

sys.exit(main())
