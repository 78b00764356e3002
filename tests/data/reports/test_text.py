import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monai_climat.data.reports.findings import label_reports
from monai_climat.data.reports.text import Vocabulary, readable, tokenize, training_text

REPAIRS = {
    "Stable cardiomegaly.": "Cardiomegaly.",
    "The aorta is unfolded but stable.": "The aorta is unfolded.",
    "A left effusion is again seen, unchanged from the prior study.": "A left effusion is seen.",
    "In comparison with the study of ___, the heart remains enlarged.": "The heart is enlarged.",
    "Compared to prior film from ___, there is a new left effusion.": "There is a left effusion.",
    "Mild edema has improved since ___.": "Mild edema is present.",
    "The left effusion is larger than on the prior exam.": "The left effusion is present.",
    "There is an unchanged hernia.": "There is a hernia.",
    "The tube ends 4.5 cm above the carina, previously 2 cm.": "The tube ends 4.5 cm above the carina.",
    "The nodule has grown from 5 mm to 9 mm.": "Lung lesion.",
    "The hilar contours are unchanged.": "",
    "As compared to the previous radiograph, there is no relevant change.": "",
    "The right effusion has resolved.": "",
    "No new consolidation.": "",
    "Signs of prior surgery.": "Signs of prior surgery.",
    "The apex is dense compared to the left.": "The apex is dense compared to the left.",
    "Degenerative change of the shoulder.": "Degenerative change of the shoulder.",
    "The XXXX are symmetric. No XXXX effusion.": "No effusion.",
    "Basal density, XXXX atelectasis.": "Basal density, possibly atelectasis.",
    "This XXXX reflect pneumonia.": "This may reflect pneumonia.",
    "Discussed with Dr. Nobody by phone. Imaged on 01/02/2020 at [**Place 1**].": "",
    "1. NO EFFUSION. 2. PICC TIP IN THE SVC. 3. No effusion.": "No effusion. PICC tip in the SVC.",
    "": "",
    "NO EDEMA\nLEFT EFFUSION": "No edema. Left effusion.",
    "1) No edema 2) Left effusion": "No edema. Left effusion.",
    "No signs of\nEdema.": "No signs of edema.",
    "Edema: No, Effusion - none, Fracture? Yes": "No edema. No effusion. Fracture.",
    "No decrease in the size of the left effusion.": "Left effusion.",
    "INDICATION: Pneumonia.\nFINDINGS: The lungs are clear.\nIMPRESSION: Normal.": "The lungs are clear.",
}
MEASURED = "A 1.25 x 3 cm nodule (left-sided), at T10-T11 and the 7th rib; scar and/or fat, 50%."


@pytest.mark.parametrize("report", REPAIRS)
def test_training_text_says_only_what_one_image_shows(report):
    assert training_text(report) == REPAIRS[report]


def test_measurements_and_punctuation_survive_the_vocabulary():
    vocabulary = Vocabulary.fit([MEASURED], min_count=1)
    assert readable(vocabulary.decode(vocabulary.encode(training_text(MEASURED)))) == MEASURED


def test_an_unseen_measurement_can_be_written():
    vocabulary = Vocabulary.fit(["A nodule."] * 3)
    assert readable(vocabulary.decode(vocabulary.encode("A 47.09 mm nodule."))) == "A 47.09 mm nodule."


def test_the_stored_vocabulary_holds_only_common_words():
    texts = ["Lungs are clear, record 8675309."] * 3 + ["Nobody nobody nobody has clear lungs."]
    vocabulary = Vocabulary.fit(texts)
    stored = json.loads(json.dumps(vocabulary.to_dict()))
    assert stored["words"] == sorted(stored["words"])
    assert not re.search(r"nobody|\d\d|unk", " ".join(stored["words"]))
    assert Vocabulary.from_dict(stored).encode(texts[0]) == vocabulary.encode(texts[0])


def test_the_vocabulary_counts_people_and_not_reports():
    texts = ["Zebulon has clear lungs."] * 3 + ["Clear lungs."] * 2
    words = Vocabulary.fit(texts, people=["a", "a", "a", "b", "c"]).words
    assert "lungs" in words
    assert "zebulon" not in words


def test_a_rare_word_costs_its_sentence_but_neither_loses_nor_invents_a_finding():
    vocabulary = Vocabulary.fit(["Left effusion. The lungs are clear."] * 3)
    ids = vocabulary.encode("The lungs are nowhere clear. Loculated left effusion. Effusion absent.")
    assert readable(vocabulary.decode(ids)) == "Left effusion."


def test_decoding_stops_at_the_end_token_and_encoding_at_a_sentence():
    vocabulary = Vocabulary.fit(["No edema. No effusion."], min_count=1)
    first = vocabulary.encode("No edema. No effusion.", max_length=5)
    ids = [vocabulary.BOS, *first, vocabulary.EOS, *vocabulary.encode("No effusion."), vocabulary.PAD]
    assert vocabulary.decode(ids) == ["no", "edema", "."]


def test_readable_drops_repeats_placeholders_comparisons_and_unfinished_sentences():
    tokens = [*tokenize("no effusion. the xxxx are fine. stable cardiomegaly. no effusion. ( clear lungs. ,."), "the"]
    assert readable(tokens) == "No effusion. Cardiomegaly. Clear lungs."


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(sorted({word for report in REPAIRS for word in report.split()})), max_size=14))
def test_any_mixture_is_clean_and_keeps_its_findings(words):
    report = " ".join(words)
    text = training_text(report)
    assert not re.search(r"(?i:xxxx|__|\b(?:stable|unchanged|again|previously)\b)|KEPT|STILL|SINCE", text)
    before, after = label_reports([report, text])[:, :-1]
    assert (after >= before).all()


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.text())
def test_any_text_is_encoded(text):
    vocabulary = Vocabulary.fit([training_text(text)], min_count=1)
    draft = readable(vocabulary.decode(vocabulary.encode(training_text(text))))
    assert draft == "" or draft.endswith(".")
