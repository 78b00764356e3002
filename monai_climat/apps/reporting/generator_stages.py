"""The later stages of training: the masks, the teacher, the knowledge, the student and the decoding settings."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional

from monai_climat.apps.config import RawConfig
from monai_climat.apps.fitting import fit
from monai_climat.apps.images import run_network
from monai_climat.apps.reporting.checkpoints import CHUNK, RowStore, once
from monai_climat.apps.reporting.corpus import decode_reports, trimmed
from monai_climat.apps.reporting.plan import ReportPlan
from monai_climat.apps.run_folder import RunFolder, say
from monai_climat.data.dataset import CaseDataset
from monai_climat.engines.device import as_image
from monai_climat.losses import GlobalDistillationLoss
from monai_climat.metrics.report.scores import score_reports
from monai_climat.networks import EKAGen, ReportGenerator
from monai_climat.networks.ekagen.bert import embed_sentences

TUNING_STUDIES = 512  # the most on which the decoding settings are chosen
Reader = Callable[[np.ndarray], np.ndarray]


class GeneratorStages:
    """Trains the generator of a `network` whose classifiers are trained. Call the public methods in their order."""

    def __init__(self, plan: ReportPlan, run: RunFolder, network: EKAGen) -> None:
        self.plan = plan
        self.run = run
        self.network = network
        self.config = plan.stage_config("generator")
        self.whole = RowStore(run.path / "checkpoints/whole")
        self.masked = RowStore(run.path / "checkpoints/masked")
        self.teacher_states = RowStore(run.path / "checkpoints/teacher_states")
        self.read_whole: Reader = self.whole.read if network.reads_features else plan.learned.images.read
        self.train_rows = np.flatnonzero(plan.is_train & plan.corpus.has_text)
        self.val_rows = np.flatnonzero(~plan.is_train & plan.corpus.has_text)
        outline = self.config["train#inferer"].outline
        self.tokens = plan.corpus.targets(outline, self.train_rows, network.decoder.max_length)
        found = plan.corpus.findings[:, :-1]
        self.true_gate = np.column_stack([found, ~found.any(axis=1)])
        self.teacher = deepcopy(network.generator)
        self.distils = self.config["gid"] != "none" and isinstance(self.config["loss_def"], GlobalDistillationLoss)

    def store_views(self) -> Tensor:
        """Run the classifiers once for each study, and store what the generators see. Returns the descriptors."""
        network = self.network

        def step(batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
            seen = network.observe(batch["image"])
            if network.reads_features:
                self.whole.write(batch["row"], seen.whole.half())
            masked = seen.masked.half() if network.reads_features else (seen.masked * 255).round().byte()
            self.masked.write(batch["row"], masked)
            return {"gate": seen.gate, "descriptor": seen.descriptor}

        studies = replace(self.plan.learned, arrays={"row": np.arange(len(self.tokens))})
        outputs = once(self.run, "masks", lambda: run_network(self.config, network, step, studies, CHUNK))
        self.predicted_gate = outputs["gate"].numpy()
        self.gate = self.true_gate if self.config["true_gate"] else self.predicted_gate
        return outputs["descriptor"]

    def train_teacher(self) -> None:
        """Train a generator on whole images. Its knowledge comes from its embedding as that is at the start."""
        embeds_knowledge = self.teacher.knowledge is not None and not self.config["text_encoder"]
        if self.distils or self.config["warm_start"] or embeds_knowledge:
            self._fit_knowledge("teacher_knowledge", self.teacher)
            self._fit("teacher", self.teacher, {"view": self.read_whole}, max_epochs=self.config["teacher_epochs"])

    def fit_knowledge(self) -> Tensor | None:
        """Give the student its knowledge. Returns the row of the report that stands for each finding, or -1."""
        if self.config["warm_start"]:
            self.network.generator.load_state_dict(self.teacher.state_dict())
        return self._fit_knowledge("knowledge", self.network.generator)

    def train_student(self) -> None:
        """Train the generator that is kept. It sees masked images, as it will in use."""
        gid = self.config["gid"] if self.distils else "none"
        readers: dict[str, Reader] = {"view": self.masked.read}
        if gid == "moving":
            readers["whole"] = self.read_whole
        elif gid == "frozen":
            once(self.run, "teacher_states", self._store_teacher_states)
            readers["teacher_states"] = self.teacher_states.read
        self._fit("student", self.network.generator, readers, teacher=None if gid == "none" else self.teacher)

    def choose_decoding(self) -> RawConfig:
        """The inferer's config, with those `decoding` values that give the best validation BLEU-4 plus F1."""
        given = self.config.literal("train#inferer")
        choices = {name: np.ravel(values).tolist() for name, values in self.config["decoding"].items()}
        choices = {name: values for name, values in choices.items() if name not in given}
        candidates = [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]
        if len(candidates) == 1:
            return given | candidates[0]
        return given | once(self.run, "decoding", lambda: max(candidates, key=partial(self._score_decoding, given)))

    def _score_decoding(self, given: RawConfig, candidate: RawConfig) -> float:
        inferer = self.config.with_items(inferer=given | candidate)["inferer"]

        def step(batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
            return {"tokens": inferer.write(self.network, as_image(batch["view"]), batch["gate"])}

        rows = np.sort(np.random.default_rng(0).permutation(self.val_rows)[:TUNING_STUDIES])
        studies = self._dataset({"view": self.masked.read}, self.predicted_gate).select(rows)
        tokens = run_network(self.config, self.network, step, studies, CHUNK)["tokens"]
        generated = decode_reports(tokens.numpy(), self.plan.corpus.vocabulary)
        pairs = pd.DataFrame({"reference": studies.rows["report"], "generated": generated})
        truth = self.plan.corpus.findings[rows]
        scores = score_reports(pairs, labeller=self.plan.labeller, truth=truth, meteor=False, resamples=0)
        f1 = scores["clinical_f1_micro"] or 0
        tried = ", ".join(f"{name} {value}" for name, value in candidate.items())
        say(f"decoding: {tried}: validation BLEU-4 {scores['bleu_4']:.3f}, clinical F1 {f1:.3f}")
        return scores["bleu_4"] + f1

    def _store_teacher_states(self) -> Mapping[str, Tensor]:
        """A frozen teacher reads each study once. Its states are far smaller than the logits that follow from them."""

        def step(batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
            context = self.teacher.context(as_image(batch["view"]), batch["gate"])
            states = self.teacher.decoder(batch["tokens"][:, :-1], context)
            padding = self.tokens.shape[1] - states.shape[1]
            self.teacher_states.write(batch["row"], functional.pad(states.half(), (0, 0, 0, padding)))
            return {}

        return run_network(self.config, self.teacher, step, self._dataset({"view": self.read_whole}, self.gate), CHUNK)

    def _fit_knowledge(self, name: str, generator: ReportGenerator) -> Tensor | None:
        """A model that is being fine-tuned keeps its knowledge, since a few new reports would miss findings."""
        knowledge = generator.knowledge
        if knowledge is None or self.plan.init_model:
            return None
        corpus = self.plan.corpus
        text_encoder = self.config["text_encoder"]

        def compute() -> dict[str, Tensor]:
            reports = [corpus.tokens(row) for row in self.train_rows]
            if text_encoder:
                texts = decode_reports(map(np.array, reports), corpus.vocabulary)
                embeddings = embed_sentences(texts, text_encoder, device=self.config["device"])
            else:
                embeddings = self.teacher.embed(reports)
            chosen = knowledge.fit(embeddings, torch.tensor(self.true_gate[self.train_rows])).cpu()
            rows = torch.where(chosen < 0, -1, torch.tensor(self.train_rows)[chosen])
            return {"rows": rows, **knowledge.state_dict()}

        state = dict(once(self.run, "knowledge" if text_encoder else name, compute))
        rows = state.pop("rows")
        knowledge.load_state_dict(state)
        return rows

    def _fit(self, name: str, generator: ReportGenerator, readers: Mapping[str, Reader], **values: object) -> None:
        studies = self._dataset(readers, self.gate)
        sets = {"train_set": studies.select(self.train_rows), "val_set": studies.select(self.val_rows)}
        fit(self.run, name, self.config.with_values(stage_network=generator, **sets, **values))

    def _dataset(self, readers: Mapping[str, Reader], gate: np.ndarray) -> CaseDataset:
        arrays = {"row": np.arange(len(gate)), "gate": gate}
        readers = {"tokens": partial(trimmed, self.tokens), **readers}
        return replace(self.plan.learned, arrays=arrays, readers=readers, loads_images=False)
