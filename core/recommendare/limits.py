"""Size limits. Those on inputs are far above real use; a larger input is rejected early."""

from recommendare.errors import LimitError

MAX_RATINGS = 500_000_000
MAX_USERS = 20_000_000
MAX_MOVIES = 5_000_000
MAX_FRIENDSHIPS = 100_000_000
MAX_FILE_BYTES = 20 * 10**9
MAX_UNPACKED_BYTES = 20 * 10**9
MAX_FIELD_LENGTH = 2_000
# With `live=False`, a larger data set has its default model fitted in the background, not during the load.
MAX_FOREGROUND_RATINGS = 300_000
# A smaller job skips the check of available memory, which costs an import and several file reads.
MIN_CHECKED_MEMORY_BYTES = 100 * 10**6


def check_limit(limit: int, count: int, unit: str) -> None:
    """Raise `LimitError` if `count` exceeds `limit`. `unit` is a plural noun phrase for the message."""
    if count > limit:
        raise LimitError(f"{count:,} {unit} is over the limit of {limit:,}.")
