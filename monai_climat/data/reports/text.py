"""Reports as a generator learns them and as a person reads them."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from monai_climat.data.reports.findings import FINDINGS, PRESENT
from monai_climat.data.reports.repair import repair_sentence
from monai_climat.data.reports.rule_labeller import sentence_findings
from monai_climat.data.reports.sentences import split_sentences

_TOKEN = re.compile(r"[^\W_]+(?:(?:['-]|(?<=\d)[.,:/](?=\d))[^\W_]+)*|[.,;:()/%<>=+]")
_CAPITALS = re.compile(
    r"\b(?:pa|ap|ct|mri|svc|ivc|picc|cabg|copd|chf|a?icd|ij|ng|et|ett|ekg|ecg|ac|tb|ards|dish|[ctls]\d{1,2})\b"
)
_PLAIN_NAMES = {
    "enlarged_cardiomediastinum": "mediastinal enlargement",
    "pleural_other": "pleural thickening or fibrosis",
    "support_devices": "support device",
}
_JOINED = "##"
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

    A finding whose only sentence cannot be repaired is stated by its bare name.

    >>> training_text("Stable cardiomegaly. The XXXX are intact. A 1.5 cm nodule is again seen.")
    'Cardiomegaly. A 1.5 cm nodule is seen.'
    """
    sentences = split_sentences(report)
    kept = {index for sentence in sentences for index, _ in sentence_findings(repair_sentence(sentence))}
    learned = []
    for sentence in sentences:
        learned.append(sentence)
        for index, state in sentence_findings(sentence):
            if index not in kept:
                kept.add(index)
                name = _PLAIN_NAMES.get(FINDINGS[index], FINDINGS[index].replace("_", " "))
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
    """

    PAD, BOS, EOS = 0, 1, 2

    def __init__(self, words: Iterable[str]) -> None:
        self.words = ["<pad>", "<bos>", "<eos>", *words]
        self._ids = {word: index for index, word in enumerate(self.words)}

    def __len__(self) -> int:
        return len(self.words)

    @classmethod
    def fit(cls, texts: Iterable[str], *, min_count: int = 3) -> "Vocabulary":
        """Keep the words that occur in at least `min_count` texts, in alphabetical order."""
        counts: Counter[str] = Counter()
        for text in texts:
            counts.update({piece for token in set(tokenize(text)) for piece in _pieces(token)})
        return cls(sorted({word for word, count in counts.items() if count >= min_count}.union(_MEASURES)))

    def encode(self, text: str, *, max_length: int | None = None) -> list[int]:
        """The ids of a text, without BOS and EOS, in whole sentences up to `max_length`.

        A sentence with a rare word is left out, unless it states findings and states the same ones without that word.
        """
        ids: list[int] = []
        for sentence in _sentences([*tokenize(text), "."]):
            known = [token for token in sentence if all(piece in self._ids for piece in _pieces(token))]
            if len(known) < len(sentence):
                findings = sentence_findings(" ".join(sentence))
                if not findings or findings != sentence_findings(" ".join(known)):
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
            if not word.startswith(_JOINED):
                tokens += [word] if index > self.EOS else []
            elif tokens and tokens[-1][0].isalnum():
                tokens[-1] += word.removeprefix(_JOINED)
        return tokens

    def to_dict(self) -> dict[str, Sequence[str]]:
        return {"words": self.words[self.EOS + 1 :]}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Vocabulary":
        return cls(stored["words"])
