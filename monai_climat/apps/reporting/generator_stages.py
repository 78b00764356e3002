"""The later stages of training: the teacher, the knowledge, the student and the decoding settings."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from torch import Tensor
from torch.nn import functional

from monai_climat.apps.config import RawConfig
from monai_climat.apps.fitting import fit
from monai_climat.apps.images import run_network
from monai_climat.apps.reporting.checkpoints import CHUNK, RowStore, once
from monai_climat.apps.reporting.corpus import Corpus, decode_reports, trimmed
from monai_climat.apps.reporting.knowledge import fit_knowledge
from monai_climat.apps.reporting.plan import ReportPlan
from monai_climat.apps.reporting.views import Reader, Views
from monai_climat.apps.run_folder import RunFolder, say
from monai_climat.data.dataset import CaseDataset
from monai_climat.engines.device import as_image
from monai_climat.losses import GlobalDistillationLoss
from monai_climat.metrics.report.scores import score_reports
from monai_climat.networks import EKAGen, ReportGenerator
from monai_climat.networks.ekagen.bert import embed_sentences

TUNING_STUDIES = 512  # the most on which the decoding settings are chosen


class GeneratorStages:
    """Trains the generator of a `network` whose classifiers are trained. Call the public methods in their order.

    Each generator gets its knowledge before it learns, and keeps it for good.
    """

    def __init__(self, plan: ReportPlan, corpus: Corpus, run: RunFolder, network: EKAGen, views: Views) -> None:
        self.plan = plan
        self.corpus = corpus
        self.run = run
        self.network = network
        self.views = views
        self.config = plan.stage_config("generator")
        self.folder = run.path / "checkpoints"
        self.train_rows = np.flatnonzero(plan.is_train & corpus.has_text)
        self.val_rows = np.flatnonzero(~plan.is_train & corpus.has_text)
        outline = self.config["train#inferer"].outline
        self.tokens = corpus.targets(outline, self.train_rows, network.decoder.max_length)
        self.weights = np.where(corpus.stating_tokens(self.tokens), np.float32(self.config["finding_weight"]), 1)
        if not plan.init_model:
            network.start_adapter()
        self.student = network.require_generator()
        self.teacher = deepcopy(self.student)
        self.distils = self.config["gid"] != "none" and isinstance(self.config["loss_def"], GlobalDistillationLoss)
        self.knowledge_texts: list[str] = []

    def train_teacher(self) -> None:
        """Train a generator on whole images, if anything needs one. Its initial word embeddings give its knowledge."""
        embeds_knowledge = self.teacher.knowledge is not None and not self.config["text_encoder"]
        if self.distils or self.config["warm_start"] or (embeds_knowledge and not self.plan.init_model):
            self._fit_knowledge("teacher_knowledge", self.teacher)
            self._fit("teacher", self.teacher, {"view": self.views.whole}, max_epochs=self.config["teacher_epochs"])

    def train_student(self) -> None:
        """Train the generator that is kept, on masked images. The teacher's word embeddings give its knowledge."""
        if self.config["warm_start"]:  # the teacher's weights come with the knowledge that they have learned to read
            self.student.load_state_dict(self.teacher.state_dict())
        else:
            self._fit_knowledge("knowledge", self.student)
        readers = {"view": self.views.masked}
        if self.distils and self.config["gid"] == "moving":
            readers["whole"] = self.views.whole
        elif self.distils:
            readers["teacher_states"] = self._store_teacher_states()
        self._fit("student", self.student, readers, teacher=self.teacher if self.distils else None)

    def choose_decoding(self) -> RawConfig:
        """The inferer's config, with those `decoding` values that give the best validation BLEU-4 plus F1."""
        given = self.config.literal("train#inferer")
        choices = {name: np.ravel(values).tolist() for name, values in self.config["decoding"].items()}
        choices = {name: values for name, values in choices.items() if name not in given}
        candidates = [given | dict(zip(choices, values, strict=True)) for values in product(*choices.values())]
        if len(candidates) == 1:
            return candidates[0]
        return once(self.folder / "decoding.pt", lambda: max(candidates, key=self._score_decoding))

    def write_reports(self, inferer: RawConfig, views: Views, studies: CaseDataset, rows: np.ndarray) -> list[str]:
        """The student's reports for some `rows` of the `studies` that have these views."""
        write = self.config.with_items(inferer=inferer)["inferer"].write

        def step(batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
            return {"tokens": write(self.network, as_image(batch["view"]), batch["gate"])}

        studies = replace(studies, arrays={"gate": views.gate}, readers={"view": views.masked}, loads_images=False)
        tokens = run_network(self.config, self.network, step, studies.select(rows), CHUNK)["tokens"]
        return decode_reports(tokens.numpy(), self.corpus.vocabulary)

    def _score_decoding(self, inferer: RawConfig) -> float:
        plan = self.plan
        rows = np.sort(np.random.default_rng(0).permutation(self.val_rows)[:TUNING_STUDIES])
        generated = self.write_reports(inferer, self.views, plan.learned, rows)
        pairs = pd.DataFrame({"reference": plan.learned.rows["report"][rows], "generated": generated})
        truth = self.corpus.findings[rows, : len(plan.findings)]
        scores = score_reports(
            pairs, labeller=plan.labeller, truth=truth, findings=plan.findings, meteor=False, resamples=0
        )
        f1 = scores["clinical_f1_micro"] or 0
        tried = ", ".join(f"{name} {inferer[name]}" for name in self.config["decoding"])
        say(f"decoding: {tried}: validation BLEU-4 {scores['bleu_4']:.3f}, clinical F1 {f1:.3f}")
        return scores["bleu_4"] + f1

    def _store_teacher_states(self) -> Reader:
        """A frozen teacher reads each study once. Its states are far smaller than the logits that follow from them."""
        store = RowStore(self.folder / "teacher_states")

        def step(batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
            given = batch["tokens"][:, :-1]
            context = self.teacher.context(as_image(batch["view"]), batch["gate"], given.shape[1])
            padding = self.tokens.shape[1] - given.shape[1]
            store.write(batch["row"], functional.pad(self.teacher.decoder(given, context).half(), (0, 0, 0, padding)))
            return {}

        studies = self._dataset({"view": self.views.whole})
        once(self.folder / "teacher_states.pt", lambda: run_network(self.config, self.teacher, step, studies, CHUNK))
        return store.read

    def _fit_knowledge(self, name: str, generator: ReportGenerator) -> None:
        knowledge = generator.knowledge
        if knowledge is None or self.plan.init_model:
            return

        def compute() -> tuple[list[list[int]], dict[str, Tensor]]:
            people = self.plan.learned.rows["subject"][self.train_rows]
            texts = fit_knowledge(knowledge, self._embed, self.corpus, people, self.config["min_count"])
            return texts, dict(knowledge.state_dict())

        texts, state = once(self.folder / f"{name}.pt", compute)
        knowledge.load_state_dict(state)
        self.knowledge_texts = decode_reports(map(np.array, texts), self.corpus.vocabulary)

    def _embed(self, texts: Sequence[Sequence[int]]) -> Tensor:
        if not self.config["text_encoder"]:
            return self.teacher.embed(texts)
        prose = decode_reports(map(np.array, texts), self.corpus.vocabulary)
        return embed_sentences(prose, self.config["text_encoder"], device=self.config["device"])

    def _fit(self, name: str, generator: ReportGenerator, readers: Mapping[str, Reader], **values: object) -> None:
        studies = self._dataset(readers)
        sets = {"train_set": studies.select(self.train_rows), "val_set": studies.select(self.val_rows)}
        fit(self.run, name, self.config.with_values(stage_network=generator, **sets, **values))

    def _dataset(self, readers: Mapping[str, Reader]) -> CaseDataset:
        arrays = {"row": np.arange(len(self.tokens)), "gate": self.views.gate, "weight": self.weights}
        readers = {"tokens": partial(trimmed, self.tokens), **readers}
        return replace(self.plan.learned, arrays=arrays, readers=readers, loads_images=False)
