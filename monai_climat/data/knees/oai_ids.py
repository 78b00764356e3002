"""Recognising people of the Osteoarthritis Initiative (OAI), whose knees many public data sets and models share."""

import pandas as pd

OAI_ID = r"(?<![0-9])9[0-9]{6}(?![0-9])"  # seven digits, of which the first is 9
IN_FILE_NAME = r"(?:^|[\\/])9[0-9]{6}(?![0-9])[^\\/]*$"
LEAST_SHARE = 0.25  # of the rows; about a ninth of any hospital's seven-digit numbers begin with 9


def has_oai_ids(visits: pd.DataFrame) -> bool:
    """Whether many visits have an OAI participant's number in their `subject`, or at the start of their file's name.

    Example:
        >>> has_oai_ids(pd.DataFrame({"subject": ["1", "2"], "image": ["9000099L.png", "9000296R.png"]}))
        True
    """
    is_oai = visits["subject"].str.contains(OAI_ID) | visits["image"].str.contains(IN_FILE_NAME)
    return bool(is_oai.mean() >= LEAST_SHARE)
