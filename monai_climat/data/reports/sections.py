"""Finding the findings and the impression in a whole, hard-wrapped radiology report."""

import re

from monai_climat.errors import require_choice

SECTIONS = ("auto", "findings", "impression", "both")

_HEADER = re.compile(
    r"""^[ \t]*([A-Z][A-Z ,/()&-]{1,60}|(?i:findings?|impressions?|conclusions?)[ ]?):
    |(?<=[.\s])(FINDINGS|IMPRESSION):""",
    re.MULTILINE | re.VERBOSE,
)
_PARAGRAPH = re.compile(r"\n[ \t]*\n")
_IMPRESSION = re.compile(r"IMPRESS?ION|CONCLUSION|SUMMARY")
_PREAMBLE = re.compile(
    r"HISTORY|INDICATION|COMPARISON|TECHNIQUE|REASON|CLINICAL|CONDITION|REFERENCE|DATE|TIME|INFORMATION"
    r"|^(?:TYPE OF )?EXAM|^STUDY|^PROCEDURE"
)
_NOT_ABOUT_THE_IMAGE = re.compile(r"NOTIFICATION|RECOMMENDATION|ADDENDUM|WET READ|PROVISIONAL|^NOTE|^COMMENT|^CC$")


def read_sections(report: str) -> tuple[str, str]:
    """The findings and the impression, each on one line; empty where there is none.

    Without a FINDINGS header, the findings are what follows the history, technique and comparison. Those, a
    preliminary reading, and notes of who was told are never returned.

    >>> read_sections(" HISTORY: Cough.\\n\\n The lungs\\n are clear.\\n\\n CONCLUSION: Normal.")
    ('The lungs are clear.', 'Normal.')
    """
    opening, *parts = _HEADER.split(re.sub(r"\r\n?", "\n", report).rpartition("FINAL REPORT")[2])
    findings: list[str] = []
    impression: list[str] = []
    unheaded = [] if opening.isupper() else [opening]  # Capitals alone are the examination's title.
    current = unheaded
    for own_line, inline, text in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        header = (own_line or inline).strip().upper()
        if _NOT_ABOUT_THE_IMAGE.search(header):
            current = []
        elif header.startswith("FINDING") or ("FINDING" in header and not _PREAMBLE.search(header)):
            current = findings
        elif _IMPRESSION.search(header):
            current = impression
        elif _PREAMBLE.search(header):
            if not findings and not impression:
                current = unheaded = []
            text = " ".join(_PARAGRAPH.split(text.strip())[1:])
        elif not re.search("CHEST|VIEW|PORTABLE|RADIOGRAPH", header):
            text = f"{header.capitalize()}: {text}"  # An organ's heading, within a section.
        current.append(text)
    return _one_line(findings) or _one_line(unheaded), _one_line(impression)


def _one_line(texts: list[str]) -> str:
    return " ".join(" ".join(texts).split())


def choose_section(findings: str, impression: str, section: str) -> str:
    """The text to learn. "auto" is the findings, or the impression where there are none."""
    require_choice("section", section, SECTIONS)
    findings, impression = (text if re.search("[a-zA-Z]", text) else "" for text in (findings, impression))
    if section == "both":
        return f"{findings.rstrip('. ')}. {impression}" if findings and impression else findings or impression
    return {"auto": findings or impression, "findings": findings, "impression": impression}[section]
