"""Whether a sentence states, suspects or denies something that it mentions.

A mention takes its state from the cues in its own clause: a negation or a hedge before it, or one after it.
"""

import re

from monai_climat.data.reports.findings import ABSENT, DIFFERENTIAL, PRESENT, UNCERTAIN
from monai_climat.data.reports.patterns import words

LONGEST_CLAUSE = 300  # characters on either side of a mention; this keeps the time linear in a run-on text

# Rewritten first, so that the cues below have one form to look for.
_SPELLINGS = [
    (words(r"can['’]t|can not"), "cannot"),
    (re.compile(r"n['’]t\b"), " not"),
    (words(r"w/o"), "without"),
    (re.compile(r" ?(?:=| [-–]+ |—|:(?!\d)) ?"), ": "),
    (
        words(r"(?:cannot|not|(?:difficult|hard|impossible|unable) to)(?: be| \w+ly)* (?:excluded?|ruled? out)"),
        "unexcluded",
    ),
    # These hold a negation's word but leave the finding standing.
    (
        words(
            r"""(?:no|not|without)(?: (?:\w+ly|significant|substantial|appreciable|relevant|interval|definite|acute
            |further|evidence of|been|yet))*
            [ ](?:changed?(?!,[^;]*\bor\b)|changes(?= in)|(?:in|de)creased?(?= in| of| since|$)|improve\w+|progress\w+
            |worsen\w+|reduc(?:ed|tion)|regress\w+|growth|resol\w+|clear(?:ed|ing|ance)|remov\w+|withdrawn|moved
            |larger|smaller|better|worse|re-?expan\w+|displaced(?= (?!or )\w+ fracture)(?<=not displaced))
            |not only|fail\w* to (?:resolve|clear)
            |(?:partial\w*|incomplete\w*|near\w*|almost|largely|mostly|some|slight|not)
            (?: complete\w*| fully| interval)?[ -](?:resol|clear(?:ed|ing))\w*
            |not (?:\w+ )?(?:seen|present|evident|visible) (?:on (?:the )?(?:prior|previous)|previously)"""
        ),
        "as before",
    ),
]

_DESCRIBED = r"(?:small|large|tiny|trace|left|right|bilateral|(?:bi)?bas(?:il)?a[lr]|patchy|residual|new|known|old)"
_CLAUSE_END = re.compile(
    rf""";
    |\b(?:but|however|although|though|except|whereas|while|otherwise|(?:apart|aside)\ from|other\ than|besides
        |following|after|since|post(?!.primary)|s/p|despite|there\ (?:is|are|has|have|may)
        |with(?!\ (?:no|or)\b)(?<!compatible\ with)(?<!consistent\ with))\b(?<!the\ following)
    # "..., the tube ends", "... and edema is mild"
    |(?:,|\band)\ (?:the|a|an|\w+\ (?:is|are)\ (?!not|seen|identified|present|noted|demonstrated|visualized))\b
    |(?<=present),|(?<=noted),|(?<=seen),
    # "no pneumothorax, small effusion", but not a list that goes on to "or" or to "is seen"
    |(?:(?:,|\band|\ /)\ {_DESCRIBED}\b|(?<=findings),)(?!.{{0,200}}\b(?:or|seen|identified)\b)
    |,(?=(?:\ (?!or\b|and\b)[\w-]+){{1,4}}\ (?:(?:is|are)\ present|in\ (?:\w+\ )?(?:place|position|situ))\b)
    # Without punctuation, a word of degree starts a new statement, unless it follows a cue.
    |(?<!\bno\ )(?<!\bor\ )(?<!\bof\ )(?<!\bfor\ )(?<!without\ )(?<!\bis\ )(?<!\bare\ )(?<!\bbe\ )(?<!possible\ )
     (?<!represent\ )(?<!suggest\ )(?<!reflect\ )(?<!probable\ )(?<!definite\ )(?<!ly\ )(?<!\bto\ )(?<!\bwith\ )
     (?<!\bthe\ )(?<!\bany\ )(?<!normal\ )
     \b(?=(?:mild|moderate|severe|minimal|stable|persistent|unchanged|heart\ size)\ )""",
    re.VERBOSE,
)

_VERB = r"(?:is|are|was|were|has|have|persists?|remains?|appears?|shows?|reveals?|leav\w+|result\w+)"
_SEEN = r"(?:seen|identified|visuali[sz]ed|visible|present|evident|apparent|appreciated|demonstrated|detected|found)"
_NEGATION = words(
    r"""no|not|nil|none|without|neither|nor|never|nothing|(?:cannot|unable to) (?:see|identify|detect)|fail\w* to
    |neg(?:ative)? for|negatives|absent
    |(?:free|clear|devoid|absence|lack) of|free from|rather than|(?:evaluate|assess|evaluation|assessment) for
    |history of"""
)
# What stops a negation on its way to a mention.
_OUT_OF_REACH = re.compile(
    r"""^\ (?:\w+ly\ |well\ )?\w+ed(?:,|\ and)\                                       # "is not enlarged and ..."
    |(?<!^)(?<!\bof)(?<!\bfor)(?<!following)(?<!evidence)(?<!findings):                     # a field's answer follows
    # "no kink in the catheter": what has "the" before it is known to be there
    |(?<!evidence)(?<!sign)(?<!signs)(?<!recurrence)(?<!accumulation)(?<!trace)(?<!ation)
     (?<!findings)(?<!features)(?<!presence)(?<!suggestion)(?<!xxxx)
     \ (?:of|in|to|from|around|along|near|at|within|by)\ the\ (?:size\ of\ the\ )?
     (?:(?!(?:to|or|and|of|for|is|are|heart|cardi\w+|mediastin\w+|suggest\w*|indicat\w+)\b)[\w-]+\ ){0,4}
     (?!heart|cardi|mediastin|silhouette|lung|lobe)\w+$""",
    re.VERBOSE,
)
# "Removal of the tube" reaches no further than the things removed.
_GONE_BEFORE = re.compile(
    rf"""\b(?:(?:resolution|removal|clearing|clearance|resection)\ of(?:\ an?)?|(?<!been\ )(?<!has\ )(?<!have\ )
    (?:resolved|removed)(?!,|\ and))(?:(?!\b(?:{_VERB}|an?|development|increase|new)\b
    |(?<!of\ )(?<!and\ )(?<!in\ )(?<!from\ )(?<!,\ )\bthe\b).)*$""",
    re.VERBOSE,
)
_DENIED_AFTER = words(
    rf"""(?:not|never|no longer|cannot)(?: be| been| \w+ly| well| as well)*[ -]{_SEEN}
    |resolved|cleared|removed|removal(?! of)|discontinued|taken out|disappeared|gone|absent|unlikely|excluded|ruled out
    |(?:none|nil|negative)(?: {_SEEN})?$"""
)
_CALLED_NORMAL = re.compile(r" (?:is|are|appears?) within (?:normal limits|(?:the )?limits of normal)")
_DENYING_ANSWER = re.compile(
    r"(?:[ ,/]+(?!(?:no|is|are|with)\b)\w+){0,4}: "
    r"(?:there (?:is|are) )?(?:no|none|nil|not|n|n/a|0|false|neg|negative|absent|normal|clear)(?![\w.-])"
)
# "The effusion has grown and the edema has resolved": the second verb has a subject of its own.
_OWN_SUBJECT = re.compile(rf"\b(?:{_VERB}|\w+creased|unchanged|stable)\b.*(?:,| and) (?!{_VERB}|now|which|no)\w+ ")
_OTHER_ITEM = re.compile(rf"^[^,]*, (?!{_VERB}|now|which|previous|\w+ly\b)(?:(?!and |or )\w+ ){{1,5}}$")
UNASSESSED = re.compile(r":?(?: is| are| was| could)? (?:not|cannot)(?: be)? (?:assessed|evaluated)")
_ONE_VIEW_ONLY = re.compile(r" (?:on|in) the (?:lateral|frontal|pa|ap)\b")

_HEDGED_BEFORE = words(
    r"""may|maybe|might|could|possibl[ey]|possibility|less likely|perhaps|question\w*|suspect\w*|suspicio\w+
    |suggest\w*|concern\w*|worrisome|equivocal|presum\w+|differential|versus|vs|either|borderline
    |consider\w*|rule out|r/o|query|correlate|unexcluded|if"""
)
_HEDGED_AFTER = re.compile(
    r"^(?: \w+)? ?(?:\b(?:or|versus|vs)\b|/)"
    r"|\b(?:unexcluded|if any|(?:may|could) be present)"
    r"|(?:\bis|\bare|:) (?:\w+ )?(?:possible|suspected|questioned|equivocal|uncertain)$"
)
_GUESSES = re.compile(r"\b(?:may|maybe|might|could|possibl[ey]|question\w*)\b.*\b(?:or|versus|vs)\b")


def normalise(sentence: str) -> str:
    """A sentence in lower case, with one spelling for each cue."""
    text = sentence.lower()
    for pattern, replacement in _SPELLINGS:
        text = pattern.sub(replacement, text)
    return text


def clause_ends(text: str) -> list[int]:
    """The positions at which the clauses of a normalised sentence meet, with its start and its end."""
    return [0, *(match.start() for match in _CLAUSE_END.finditer(text)), len(text)]


def state_of(before: str, after: str) -> int:
    """The state of a mention, from its clause up to the mention's end and the rest of that clause."""
    before = before[-LONGEST_CLAUSE:]
    after = after[:LONGEST_CLAUSE]
    if _is_denied_before(before) or _is_denied_after(after):
        return ABSENT
    guesses = _GUESSES.search(before + after)
    if guesses and guesses.start() < len(before):
        return DIFFERENTIAL
    return UNCERTAIN if _HEDGED_BEFORE.search(before) or _HEDGED_AFTER.search(after) else PRESENT


def is_denied_field(text: str, position: int) -> bool:
    """Whether the mention that ends at `position` names a template's field whose answer is a denial.

    That is so in "effusion: none" and "effusion: there is no effusion", but not in "left effusion: no pneumothorax".
    """
    is_described = re.match(_DESCRIBED, text) and not text.endswith((": no", ": none", ": absent"))
    return bool(_DENYING_ANSWER.match(text, position)) and not is_described


def _is_denied_before(before: str) -> bool:
    negations = list(_NEGATION.finditer(before))
    if negations and not _OUT_OF_REACH.search(before[negations[-1].end() :]):
        return True
    return bool(_GONE_BEFORE.search(before))


def _is_denied_after(after: str) -> bool:
    if _CALLED_NORMAL.match(after):
        return True
    denial = _DENIED_AFTER.search(after)
    if not denial or _ONE_VIEW_ONLY.match(after, denial.end()):
        return False
    between = after[: denial.start()]
    return not (_NEGATION.search(between) or _OWN_SUBJECT.search(between) or _OTHER_ITEM.search(between))
