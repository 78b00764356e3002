"""The stages of EKAGen's training. Each keeps its result in the run's checkpoints, and is loaded once finished."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from monai_climat.apps.fitting import fit
from monai_climat.apps.reporting.corpus import drafts, trimmed
from monai_climat.apps.reporting.plan import Plan
from monai_climat.apps.reporting.samples import Batches, Column, RowStore
from monai_climat.apps.reporting.thresholds import LEAST_CASES, fit_thresholds
from monai_climat.apps.run_folder import RunFolder, say
from monai_climat.engines import BatchLoader, FastEvaluator, distributed
from monai_climat.engines.device import as_image
from monai_climat.metrics.report.scores import score_reports
from monai_climat.networks import EKAGen, ReportGenerator
from monai_climat.networks.ekagen.bert import embed_sentences
from monai_climat.networks.weights import load_tensors, save_tensors

CHUNK = 32  # studies in a batch wherever nothing is learned
TUNING_STUDIES = 512
Step = Callable[[Mapping[str, Any]], Mapping[str, Tensor]]


class Stages:
    """Trains `network` in place: call the public methods in their order."""

    def __init__(self, plan: Plan, run: RunFolder, network: EKAGen) -> None:
        self.plan, self.run, self.network, self.config = plan, run, network, plan.config
        self.folder = run.path / "checkpoints"
        self.whole, self.masked, self.states = (
            RowStore(self.folder / name, CHUNK) for name in ("whole", "masked", "teacher_states")
        )
        corpus, outline = plan.corpus, self.config["train#inferer"].outline
        self.train, self.val = (rows[[bool(corpus.reports[row]) for row in rows]] for rows in (plan.train, plan.val))
        self.tokens = corpus.targets(outline, self.train, network.decoder.max_length)
        found = plan.seen.findings[:, :-1]
        self.labels = torch.tensor(np.column_stack([found, ~found.any(axis=1)]))

    def classifiers(self) -> None:
        """The DiagnosisBot with its thresholds, and the anomaly locator."""
        plan = self.plan
        for name in ("classifier", "locator"):
            if (classifier := getattr(self.network, name)) is None:
                continue
            if plan.lender and getattr(plan.lender.network, name):
                classifier.load_state_dict(getattr(plan.lender.network, name).state_dict())
                continue
            if not plan.start:  # rare findings would otherwise take most of the training to reach their base rates
                classifier.head.bias.data = torch.tensor(plan.seen.findings[plan.train]).float().mean(0).logit(1e-3)
            self._fit(name, "classifier", classifier, plan.seen.batches(plan.train), plan.seen.batches(plan.val))
        if not plan.lender and not (plan.start and self.labels[plan.val, :-1].sum() < LEAST_CASES):
            self.network.classifier.thresholds[:-1] = self._once("thresholds", self._thresholds)

    def masks(self) -> Tensor:
        """Run the fixed networks once for each study, and store what the generators see. Returns the descriptors."""

        def step(batch: Mapping[str, Any]) -> dict[str, Tensor]:
            seen = self.network.observe(batch["image"])
            if self.network.reads_features:
                self.whole.write(batch["row"], seen.whole.half())
            masked = seen.masked.half() if self.network.reads_features else (seen.masked * 255).round().byte()
            self.masked.write(batch["row"], masked)
            return {"gate": seen.gate, "descriptor": seen.descriptor}

        found = self._once("masks", lambda: self._apply(self.network, step, self.plan.seen.batches()))
        self.predicted = found["gate"]
        self.gate = self.labels if self.config["true_gate"] else self.predicted
        self.read_whole = self.whole.read if self.network.reads_features else self.plan.seen.images.read
        return found["descriptor"]

    def teacher(self) -> None:
        """A generator that sees whole images. Its knowledge comes from its embedding as that is at the start."""
        self.trained_teacher = teacher = deepcopy(self.network.generator)
        own_knowledge = teacher.knowledge is not None and not self.config["text_encoder"]
        if self.config["gid"] != "none" or self.config["warm_start"] or own_knowledge:
            self._fit_knowledge("teacher_knowledge", teacher, teacher)
            self._fit_generator("teacher", teacher, {"view": self.read_whole}, max_epochs=self.config["teacher_epochs"])

    def knowledge(self) -> Tensor | None:
        """The student's knowledge, from the teacher's embedding. Returns the row standing for each finding, or -1."""
        if self.config["warm_start"]:
            self.network.generator.load_state_dict(self.trained_teacher.state_dict())
        return self._fit_knowledge("knowledge", self.network.generator, self.trained_teacher)

    def student(self) -> None:
        """The generator that is kept. It sees masked images, as it will in use."""
        teacher, gid = self.trained_teacher, self.config["gid"]
        columns: dict[str, Column] = {"view": self.masked.read}
        if gid == "moving":
            columns["whole"] = self.read_whole
        elif gid == "frozen":
            self._once("teacher_states", self._store_teacher_states)
            columns["teacher_states"] = self.states.read
        self._fit_generator("student", self.network.generator, columns, teacher=None if gid == "none" else teacher)

    def decoding(self) -> dict[str, Any]:
        """The inferer's config, with those `decoding` values that give the best validation BLEU-4 plus F1."""
        given = self.config.literal("train#inferer")
        choices = {name: np.ravel(v).tolist() for name, v in self.config["decoding"].items() if name not in given}
        candidates = [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]
        if len(candidates) == 1:
            return given | candidates[0]
        return given | self._once("decoding", lambda: max(candidates, key=partial(self._score_decoding, given)))

    def _score_decoding(self, given: dict[str, Any], candidate: dict[str, Any]) -> float:
        inferer, seen = self.plan.inferer(given | candidate), self.plan.seen
        rows = self.plan.val[:: -(-len(self.plan.val) // TUNING_STUDIES)]
        tokens = self._apply(
            self.network,
            lambda batch: {"tokens": inferer.write(self.network, as_image(batch["view"]), batch["gate"])},
            Batches(rows, {"view": self.masked.read, "gate": self.predicted.__getitem__}),
        )["tokens"]
        generated = drafts(tokens.numpy(), self.plan.corpus.vocabulary)
        pairs = pd.DataFrame({"reference": seen.frame["report"][rows], "generated": generated})
        truth, labeller = seen.findings[rows], self.config["labeller"]
        scores = score_reports(pairs, labeller=labeller, truth=truth, meteor=False, resamples=0)
        bleu, f1 = scores["bleu_4"], scores["clinical_f1_micro"] or 0
        tried = ", ".join(f"{name} {value}" for name, value in candidate.items())
        say(f"decoding: {tried}: validation BLEU-4 {bleu:.3f}, clinical F1 {f1:.3f}")
        return bleu + f1

    def _thresholds(self) -> Tensor:
        classifier, batches = self.network.classifier, self.plan.seen.batches(self.plan.val)
        logits = self._apply(self.network, lambda batch: {"logits": classifier(batch["image"])}, batches)["logits"]
        return fit_thresholds(logits[:, :-1], self.labels[self.plan.val, :-1])

    def _store_teacher_states(self) -> dict[str, Tensor]:
        """A frozen teacher reads each study once. Its states are far smaller than the logits that follow from them."""
        teacher = self.trained_teacher

        def step(batch: Mapping[str, Any]) -> dict[str, Tensor]:
            states = teacher.decoder(batch["tokens"][:, :-1], teacher.context(as_image(batch["view"]), batch["gate"]))
            missing = self.tokens.shape[1] - states.shape[1]
            self.states.write(batch["row"], nn.functional.pad(states.half(), (0, 0, 0, missing)))
            return {"row": batch["row"]}

        return self._apply(teacher, step, self._batches(np.arange(len(self.tokens)), {"view": self.read_whole}))

    def _fit_knowledge(self, name: str, generator: ReportGenerator, embedder: ReportGenerator) -> Tensor | None:
        """A model that is being fine-tuned keeps its knowledge: a few new reports would not cover the findings."""
        knowledge, corpus = generator.knowledge, self.plan.corpus
        if knowledge is None or self.plan.start:
            return None

        def compute() -> dict[str, Any]:
            if model := self.config["text_encoder"]:
                texts = drafts([np.array(corpus.plain(row)) for row in self.train], corpus.vocabulary)
                embeddings = embed_sentences(texts, model, device=self.config["device"])
            else:
                embeddings = embedder.embed([corpus.plain(row) for row in self.train])
            chosen = knowledge.fit(embeddings, self.labels[self.train]).cpu()
            return {"rows": torch.where(chosen < 0, -1, torch.tensor(self.train)[chosen]), **knowledge.state_dict()}

        state = dict(self._once("knowledge" if self.config["text_encoder"] else name, compute))
        rows = state.pop("rows")
        knowledge.load_state_dict(state)
        return rows

    def _fit_generator(self, name: str, generator: nn.Module, columns: Mapping[str, Column], **values: Any) -> None:
        train, val = self._batches(self.train, columns), self._batches(self.val, columns)
        self._fit(name, "generator", generator, train, val, **values)

    def _fit(self, name: str, kind: str, network: nn.Module, train: Batches, val: Batches, **values: Any) -> None:
        config = self.config.fork(stage_network=network, train_set=train, val_set=val, **values)
        config.raw["stage"] = config.raw["stages"][kind]
        fit(self.run, name, config["train#trainer"], config["validate#stopping"])

    def _batches(self, rows: np.ndarray, columns: Mapping[str, Column]) -> Batches:
        return Batches(rows, {"tokens": partial(trimmed, self.tokens), "gate": self.gate.__getitem__, **columns})

    def _apply(self, network: nn.Module, step: Step, batches: Batches) -> dict[str, Tensor]:
        device, precision = self.config["device"], self.config["precision"]
        loader = BatchLoader(batches, CHUNK, device=device)
        return FastEvaluator(
            network=network, step=step, val_data_loader=loader, device=device, precision=precision
        ).run()

    def _once(self, name: str, compute: Callable[[], Any]) -> Any:
        path = self.folder / f"{name}.pt"
        if distributed.gather(path.exists())[0]:
            return load_tensors(path)
        result = compute()
        if distributed.is_writer():
            save_tensors(result, path)
        return result
