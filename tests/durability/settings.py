"""`LONG` is set by `make durability`, and multiplies the iterations. `SEED` seeds the injected faults."""

import os

LONG = bool(os.environ.get("RECOMMENDARE_TEST_LONG"))
SEED = int(os.environ.get("RECOMMENDARE_TEST_SEED", "1"))
