"""Reports as a generator learns them and as a person reads them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from monai_climat.data.reports.findings import DIFFERENTIAL, PRESENT, plain_name
from monai_climat.data.reports.repair import repair_sentence
from monai_climat.data.reports.rule_labeller import stated_findings
from monai_climat.data.reports.sections import about_the_image
from monai_climat.data.reports.sentences import split_sentences

_TOKEN = re.compile(r"[^\W_]+(?:(?:['-]|(?<=\d)[.,:/](?=\d))[^\W_]+)*|[.,;:()/%<>=+]")
_CAPITALS = re.compile(
    r"\b(?:pa|ap|ct|mri|svc|ivc|picc|cabg|copd|chf|a?icd|ij|ng|et|ett|ekg|ecg|ac|tb|ards|dish|[ctls]\d{1,2})\b"
)
_JOINED = "##"  # marks a piece that continues the token before it
_MEASURES = [*"0123456789", *(_JOINED + piece for piece in [*"0123456789.", "cm", "mm"]), "cm", "mm", "x", "."]


def tokenize(text: str) -> list[str]:
    """Lower-case words, whole measurements and punctuation marks.

    >>> tokenize("A 1.5 cm nodule, left-sided.")
    ['a', '1.5', 'cm', 'nodule', ',', 'left-sided', '.']
    """
    return _TOKEN.findall(text.lower().replace("’", "'").replace("×", " x "))


def _sentences(tokens: Iterable[str]) -> list[list[str]]:
    """The tokens of each finished sentence, without its full stop."""
    sentences: list[list[str]] = [[]]
    for token in tokens:
        if token == ".":
            sentences.append([])
        else:
            sentences[-1].append(token)
    return [sentence for sentence in sentences[:-1] if sentence]


def _prose(sentences: Iterable[str]) -> str:
    """Repaired sentences in sentence case, each once."""
    written = {}
    for sentence in filter(None, map(repair_sentence, sentences)):
        if sentence.count("(") != sentence.count(")"):
            sentence = re.sub(r"[()]", "", sentence).strip()
        if words := tuple(re.findall(r"\w+", sentence)):
            sentence = _CAPITALS.sub(lambda match: match[0].upper(), sentence)
            written[words] = f"{sentence[0].upper()}{sentence[1:]}."
    return " ".join(written.values())


def training_text(report: str) -> str:
    """What a model should learn of a report: all that one image can show. Empty if nothing is left.

    Of a whole report that is its findings, or else its impression. A finding whose only sentence cannot be repaired,
    or stands in the impression, is stated by its bare name.

    >>> training_text("Stable cardiomegaly. The XXXX are intact. A 1.5 cm nodule is again seen.")
    'Cardiomegaly. A 1.5 cm nodule is seen.'
    """
    sentences = split_sentences(about_the_image(report))
    kept = {finding for sentence in sentences for finding in stated_findings(repair_sentence(sentence))}
    learned = []
    for position, sentence in enumerate(split_sentences(about_the_image(report, "both"))):
        if position < len(sentences):
            learned.append(sentence)
        for finding, state in stated_findings(sentence).items():
            if finding not in kept and state != DIFFERENTIAL:
                kept.add(finding)
                name = plain_name(finding)
                learned.append(name if state == PRESENT else f"possible {name}")
    return _prose(learned)


def readable(tokens: Iterable[str]) -> str:
    """Generated tokens as prose, without repeated or unfinished sentences, placeholders or comparisons.

    >>> readable(["no", "effusion", ".", "no", "effusion", ".", "the", "heart"])
    'No effusion.'
    """
    spaced = (" ".join(sentence) for sentence in _sentences(tokens))
    return _prose(re.sub(r" (?=[,;:)/%])|(?<=[(/]) ", "", sentence).strip(" ,;:/") for sentence in spaced)


def _pieces(token: str) -> list[str]:
    """A word whole, and anything with a digit spelled out: "1.5" is "1", "##.", "##5"."""
    if token.isalpha() or not any(character.isdigit() for character in token):
        return [token]
    first, *rest = re.findall(r"[^\W\d]+|.", token)
    return [first, *(_JOINED + piece for piece in rest)]


class Vocabulary:
    """The words that a generator can write. There is no unknown-word token, so none can be written.

    Numbers are spelled digit by digit: every measurement can be written, and no date or record number is stored.

    Args:
        words: the words in the order of their ids, which start after those of PAD, BOS and EOS.

    Example:
        >>> vocabulary = Vocabulary.fit(["No edema.", "No edema."], people=["a", "b"], min_count=2)
        >>> vocabulary.decode(vocabulary.encode("No edema."))
        ['no', 'edema', '.']
    """

    PAD, BOS, EOS = 0, 1, 2

    def __init__(self, words: Iterable[str]) -> None:
        self.words = ["<pad>", "<bos>", "<eos>", *words]
        self._ids = {word: index for index, word in enumerate(self.words)}

    def __len__(self) -> int:
        return len(self.words)

    @classmethod
    def fit(cls, texts: Iterable[str], *, people: Iterable[str] | None = None, min_count: int = 3) -> "Vocabulary":
        """Keep the words that occur in the texts of at least `min_count` people, in alphabetical order.

        `people` names the person of each text. Without it, every text is taken to be another person's.
        """
        texts_by_person = defaultdict(list)
        for person, text in enumerate(texts) if people is None else zip(people, texts, strict=True):
            texts_by_person[person].append(text)
        counts: Counter[str] = Counter()
        for own_texts in texts_by_person.values():
            tokens = set(tokenize(" ".join(own_texts)))
            counts.update({piece for token in tokens for piece in _pieces(token)})
        return cls(sorted({word for word, count in counts.items() if count >= min_count}.union(_MEASURES)))

    def encode(self, text: str, *, max_length: int | None = None) -> list[int]:
        """The ids of a text, without BOS and EOS, in whole sentences up to `max_length`.

        A sentence with a rare word is left out, unless it states findings and states the same ones without that word.
        """
        ids: list[int] = []
        for sentence in _sentences([*tokenize(text), "."]):
            known = [token for token in sentence if all(piece in self._ids for piece in _pieces(token))]
            if len(known) < len(sentence):
                findings = stated_findings(" ".join(sentence))
                if not findings or findings != stated_findings(" ".join(known)):
                    continue
            more = [self._ids[piece] for token in [*known, "."] for piece in _pieces(token)]
            if max_length is None or len(ids) + len(more) <= max_length:
                ids += more
        return ids

    def decode(self, ids: Iterable[int]) -> list[str]:
        """The tokens before the first EOS."""
        tokens: list[str] = []
        for index in map(int, ids):
            if index == self.EOS:
                break
            word = self.words[index]
            if index in (self.PAD, self.BOS):
                continue
            if not word.startswith(_JOINED):
                tokens.append(word)
            elif tokens and tokens[-1][0].isalnum():
                tokens[-1] += word.removeprefix(_JOINED)
        return tokens

    def to_dict(self) -> dict[str, Sequence[str]]:
        return {"words": self.words[self.EOS + 1 :]}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Sequence[str]]) -> "Vocabulary":
        return cls(stored["words"])
