"""The fields of a model's form, and the names under which readers know them."""

from dataclasses import dataclass, field

READABLE_NAMES = {
    "kl": "KL grade",
    "jsl": "Joint space narrowing, lateral",
    "jsm": "Joint space narrowing, medial",
    "osfl": "Osteophytes, lateral femur",
    "osfm": "Osteophytes, medial femur",
    "ostl": "Osteophytes, lateral tibia",
    "ostm": "Osteophytes, medial tibia",
    "age": "Age (years)",
    "bmi": "BMI (kg/m²)",
    "womac": "WOMAC score",
    "injury": "Earlier injury",
    "surgery": "Earlier surgery",
    "subject": "Person",
    "ptgender": "Sex",
    "pteducat": "Education (years)",
    "ptethcat": "Ethnicity",
    "ptraccat": "Race",
    "ptmarry": "Marital status",
    "apoe4": "APOE4 alleles",
    "abeta": "CSF amyloid beta",
    "ptau": "CSF p-tau",
    "cdrsb": "CDR sum of boxes",
    "moca": "MoCA",
    "midtemp": "Middle temporal gyrus",
    "wholebrain": "Whole brain",
}
ACRONYMS = ("adas11", "adas13", "alt", "ast", "av45", "cct", "faq", "fdg", "icv", "iop", "mmse", "ravlt", "rnfl")
YES_OR_NO = ("injury", "surgery")


@dataclass(frozen=True)
class Field:
    """A grade or a clinical variable.

    Attributes:
        name: the cohort table's column.
        label: the name that a reader sees.
        choices: the grades or categories. Empty for a number.
        target: whether it is a grade, which a reader labels.
        low: the least value in training, for a number.
        high: the greatest.
        yes_or_no: whether the number is 1 for yes and 0 for no.
    """

    name: str
    label: str
    choices: list[str] = field(default_factory=list)
    target: bool = False
    low: float | None = None
    high: float | None = None
    yes_or_no: bool = False


def readable_name(name: str) -> str:
    """A column's name as a heading.

    >>> [readable_name(name) for name in ("kl", "alk_phos", "ravlt_learning")]
    ['KL grade', 'Alk phos', 'RAVLT learning']
    """
    if name in READABLE_NAMES:
        return READABLE_NAMES[name]
    text = " ".join(word.upper() if word in ACRONYMS else word for word in name.split("_"))
    return text[:1].upper() + text[1:]


def number_field(name: str, low: float, high: float) -> Field:
    """The field of a numeric variable that ran from `low` to `high` in training."""
    yes_or_no = name in YES_OR_NO and low >= 0 and high <= 1
    return Field(name, readable_name(name), low=low, high=high, yes_or_no=yes_or_no)
