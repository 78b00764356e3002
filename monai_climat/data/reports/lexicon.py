"""The words by which English reports mention each of the CheXpert findings."""

import re
from functools import lru_cache

from monai_climat.data.reports.patterns import words

# The words between an organ and its state, as in "the heart [is mildly] enlarged". They name no other organ.
_BETWEEN = r"(?:(?! (?:normal|unremarkable|with|lungs?|aorta|hil[aiu]\w*|pulmonary|thyroid)\b)[^;]){0,60}?"
_HEART = r"(?:heart|cardiac|cardiopericardial|cardio ?mediastinal silhouette)"
_MEDIASTINUM = r"(?:cardio ?)?mediastin(?:um|al (?:contours?|silhouettes?|width|shadow))"
_WIDE = r"(?:widen\w+|wide|enlarge\w+|prominen\w+)"
_OF_THE = r"(?: of)?(?: the)?(?: (?:upper|superior|right|left))* "

MENTIONS = {
    "enlarged_cardiomediastinum": words(
        rf"""{_MEDIASTINUM}{_BETWEEN} {_WIDE}|{_WIDE}{_OF_THE}{_MEDIASTINUM}
        |mediastinal (?:widening|enlargement|prominence)"""
    ),
    "cardiomegaly": words(
        rf"""cardiomegaly
        |{_HEART}(?:{_BETWEEN}| .{{0,30}}normal (?:or|to)(?: \w+ly)?) (?:enlarge(?:d|ment)|borderline)
        |(?:heart|cardiac (?:silhouette|size))(?: size)?:?(?: (?:is|xxxx|remains|appears|not|\w+ly))*
        [ ](?:large|prominent|increased)
        |(?:enlarge(?:d|ment)|large|borderline)(?: in size| size| in)?{_OF_THE}{_HEART}(?! (?:fat|pace\w+|device))
        |increased? (?:in )?(?:heart|cardiac) size"""
    ),
    "lung_opacity": words(
        r"""opaci(?:ty|ties|fication|fications|fied)|infiltrat(?:e|es|ion)|air ?space (?:disease|process)
        |(?:interstitial|reticular|reticulonodular) (?:lung )?(?:markings|pattern|prominence|abnormality|disease)
        |haziness|scar(?:s|ring)?"""
    ),
    "lung_lesion": words(
        r"""nodules?|nodular (?:\w+ ){0,3}?(?:opacit|densit)(?:y|ies)|mass(?:es)?(?! effect)
        |(?:lung|pulmonary|cavitary|lobe) lesions?|neoplasm|carcinoma|malignancy|tumou?r|metastas[ie]s"""
    ),
    "edema": words(
        r"""o?edema|(?:heart|cardiac) failure|chf|congest(?:ion|ed)|(?:fluid|volume) overload
        |vascular (?:engorgement|redistribution|prominence)"""
    ),
    "consolidation": words(r"consolidat(?:ions?|ive|ed)"),
    "pneumonia": words(r"(?:broncho)?pneumonias?|infect(?:ions?|ious)"),
    "atelectasis": words(
        r"""atelecta\w+|(?:lobe|lobar|lung|segmental) collapse|collapse of the (?:\w+ ){0,4}(?:lobes?|lung)
        |collapsed (?:\w+ ){0,2}(?:lobe|lung)"""
    ),
    "pneumothorax": words(r"(?:hydro|ha?emo)?pneumothora(?:x|xes|ces)|pleural air|ptx"),
    "pleural_effusion": words(r"effusions?|pleural fluid|hydrothorax"),
    "pleural_other": words(
        r"""pleural(?:[ /-]parenchymal)? (?:thickening|scar\w*|plaques?|calcifications?)|fibrothorax
        |(?<!cystic )fibrosis"""
    ),
    "fracture": words(r"fracture[sd]?"),
    "support_devices": words(
        r"""catheters?|tubes?|tubing|picc|pacemaker|pacer|defibrillator|a?icd|stents?|drains?|ett
        |(?:central|venous|jugular|ij|subclavian|arterial|dialysis) lines?|port(?:-?a-?cath)?|mediport|swan-ganz
        |(?:cardiac|pacing|assist|support) devices?|balloon pump|tracheostomy"""
    ),
}

# Phrases that hold a finding's word but mean something else.
OTHER_MEANING = words(
    r"""(?<!pleural and )(?:pericardial|joint|suprapatellar) (?:effusions?|fluid)
    |(?:soft tissue|subcutaneous) (?:o?edema|mass(?:es)?)
    |granulomatous infection|(?:thyroid|breast) (?:mass|nodule)|(?<!non-)(?<!non )calcified (?:\w+ ){0,4}?nodules?"""
)

_OWN_WORDS = {
    "emphysema": r"(?<!subcutaneous )emphysema(?:tous)?",
    "infiltration": r"infiltrat(?:e|es|ion)",
    "mass": r"mass(?:es)?(?! effect)",
}


@lru_cache(maxsize=1024)
def own_pattern(finding: str) -> re.Pattern[str]:
    """The words for a finding that is not among the 14: its name, in the singular or the plural."""
    name = "[ /-]".join(map(re.escape, finding.split("_")))
    singular = re.sub(r"(?:ies|y|(?<![isu])s)$", "", name)
    return words(_OWN_WORDS.get(finding, rf"{singular}(?:y|ies|e?s)?"))
