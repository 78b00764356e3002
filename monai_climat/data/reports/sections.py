"""Finding the findings and the impression in a whole radiology report."""

import re

from monai_climat.data.reports.sentences import unwrap
from monai_climat.errors import require_choice

SECTIONS = ("auto", "findings", "impression", "both")

# Headings that are known in any letter case, anywhere after a sentence, and alone on a line without a colon.
_USUAL = r"""(?i:findings?(?:\ and\ impressions?)?|impressions?|conclusions?|opinion|comparisons?|technique
    |(?:(?:clinical|patient)\ )?(?:history|indications?|information|details|question)|hx|exam(?:ination)?
    |reason\ for\ (?:the\ )?(?:exam\w*|study|request|referral)|recommendations?|notification)"""
_HEADING = re.compile(
    rf"""^[ \t#*]*({_USUAL})[ *]*(?::\**|$|[-–—]\ )
    |^[ \t]*([A-Z][A-Z ,/()&-]{{1,60}}|[A-Z][a-z]+(?:[ /][A-Za-z]+){{0,4}}):
    |(?:(?<=[.?;,]\s)|(?<=\.)|(?<=\s\s))({_USUAL})\ ?:
    |(?<=\s)(?<!no\ )(?<!following\ )(?i:(findings|impression)):""",
    re.MULTILINE | re.VERBOSE,
)
_IMPRESSION = re.compile(r"IMPRESS?ION|CONCLUSION|SUMMARY|OPINION")
_PREAMBLE = re.compile(
    r"HISTORY|INDICATION|COMPARISON|TECHNIQUE|REASON|CLINICAL|CONDITION|REFERENCE|DATE|TIME|INFORMATION|QUESTION"
    r"|DETAILS|REQUEST|REFERR|SYMPTOM|ADMI[ST]|COMPLAINT|^HX|^(?:TYPE OF )?EXAM|^STUDY|^PROCEDURE"
    r"|^PATIENT|^NAME"
)
_NOT_ABOUT_THE_IMAGE = re.compile(
    r"NOTIFICATION|RECOMMENDATION|ADDENDUM|WET READ|PROVISIONAL|SIGNED|DICTATED|REPORTED BY|^NOTE|^COMMENT|^CC$"
)
_TITLE = re.compile(r"CHEST(?! (?:TUBE|DRAIN|WALL))|VIEW|PORTABLE|RADIOGRAPH|^REPORT$")
_LINE_TAG = re.compile(r"</?(?:br|p|li|div|tr) ?/?>|\\r\\n|\\n", re.IGNORECASE)
_OTHER_MARKUP = re.compile(r"</?(?:b|i|u|em|strong|ul|ol|span)>|[\x00-\x08]", re.IGNORECASE)
_PARAGRAPH_END = re.compile(r"\n[ \t]*\n")


def read_sections(report: str) -> tuple[str, str]:
    """The findings and the impression, each on one line; empty where there is none.

    Without a FINDINGS heading, the findings are what follows the history, technique and comparison. Those, a
    preliminary reading, and notes of who was told are never returned.

    >>> read_sections(" HISTORY: Cough.\\n\\n The lungs\\n are clear.\\n\\n CONCLUSION: Normal.")
    ('The lungs are clear.', 'Normal.')
    """
    report = re.sub(r"\r\n?", "\n", report).rpartition("FINAL REPORT")[2]
    opening, blocks = _headed_blocks(report)
    findings: list[str] = []
    impression: list[str] = []
    is_title = bool(blocks) and opening.isupper() and _TITLE.search(opening)
    unheaded = [] if is_title else [opening]
    current = unheaded
    last_preamble = ""
    for heading, text in blocks:
        if _NOT_ABOUT_THE_IMAGE.search(heading):
            current = []
        elif _names_findings(heading):
            current = findings
        elif _IMPRESSION.search(heading) and not _PREAMBLE.search(heading):
            current = impression
        elif _PREAMBLE.search(heading):
            if not findings and not impression:
                # What came before is a title, unless this is an afterthought such as "Comparison: none."
                is_afterthought = heading == blocks[-1][0] and opening.rstrip().endswith(".") and not last_preamble
                unheaded = unheaded if is_afterthought else []
                current = unheaded
            last_preamble, *paragraphs = _PARAGRAPH_END.split(text.strip())
            text = "\n\n".join(paragraphs)
        elif not _TITLE.search(heading):
            text = f"{heading.capitalize()}:{text}"  # An organ's heading, within a section.
        current.append(text)
    sections = _joined(findings) or _joined(unheaded), _joined(impression)
    return sections if any(sections) else (_after_first_statement(last_preamble), "")


def choose_section(findings: str, impression: str, section: str) -> str:
    """The text to learn. "auto" is the findings, or the impression where there are none."""
    require_choice("section", section, SECTIONS)
    findings = findings if re.search(r"[^\W\d_]", findings) else ""
    impression = impression if re.search(r"[^\W\d_]", impression) else ""
    if section == "both" and findings and impression:
        return f"{findings.rstrip('. ')}. {impression}"
    return {"findings": findings, "impression": impression}.get(section, findings or impression)


def about_the_image(report: str, section: str = "auto") -> str:
    """A section of a whole report, or all of a text that has no section headings. Simple HTML tags are removed.

    >>> about_the_image("Indication: pneumonia. Findings: The lungs are clear.")
    'The lungs are clear.'
    """
    report = _OTHER_MARKUP.sub("", _LINE_TAG.sub("\n", report))
    headings = [heading for heading, _ in _headed_blocks(report.replace("\r", ""))[1]]
    kinds = (_IMPRESSION, _PREAMBLE, _NOT_ABOUT_THE_IMAGE)
    if any(_names_findings(heading) or any(kind.search(heading) for kind in kinds) for heading in headings):
        return choose_section(*read_sections(report), section)
    return report


def _headed_blocks(report: str) -> tuple[str, list[tuple[str, str]]]:
    """The text before the first heading, and each heading in capitals with the text under it."""
    matches = list(_HEADING.finditer(report))
    starts = [*(match.start() for match in matches), len(report)]
    headings = ["".join(match.groups("")).strip().upper() for match in matches]
    texts = [report[match.end() : end] for match, end in zip(matches, starts[1:], strict=True)]
    return report[: starts[0]], list(zip(headings, texts, strict=True))


def _names_findings(heading: str) -> bool:
    return heading.startswith("FINDING") or ("FINDING" in heading and not _PREAMBLE.search(heading))


def _joined(texts: list[str]) -> str:
    return unwrap("\n".join(text.strip() for text in texts))


def _after_first_statement(preamble: str) -> str:
    """Where nothing else describes the image, the description runs on from the indication's first line or sentence."""
    end = re.search(r"[.?][ \t]*\n|\n(?=\s*[A-Z][a-z])", preamble) or re.search(r"[.?] ", preamble)
    return unwrap(preamble[end.end() :]) if end else ""
