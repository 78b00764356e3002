"""Building the regular expressions that read reports."""

import re


def words(pattern: str) -> re.Pattern[str]:
    """Compile a pattern that matches whole words only. It may be spread over lines, whose indentation is ignored."""
    return re.compile(r"\b(?:" + re.sub(r"\n\s*", "", pattern) + r")(?!\w)")
