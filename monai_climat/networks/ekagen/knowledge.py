"""Instance-level expert knowledge: one embedding for each finding, switched on or off for each image."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from monai_climat.errors import UserError, require_choice


class InstanceExpertKnowledge(nn.Module):
    """The knowledge sets PKS and RKS of EKAGen, and their retrieval by a gate.

    With X_c the reports that have finding c, and F their embedding::

        PKS_c = mean of F(x) over X_c
        RKS_c = the F(x), x in X_c, with the greatest cosine to PKS_c
        knowledge(gate)_c = gate_c * RKS_c

    Both sets are buffers, so they travel in the state dict. A finding that no report has is zero. The module refuses
    to run until it has been fitted, or has loaded the state of one that was.

    Args:
        num_findings: the number of findings.
        width: the length of an embedding.
        length: the number of positions, for embeddings [length, width] that keep the order of a report's words.
            None is for embeddings [width] of a whole report.
        source: the set that is retrieved, "rks" or "pks".

    Example:
        >>> knowledge = InstanceExpertKnowledge(num_findings=2, width=3)
        >>> knowledge.fit(torch.eye(3), torch.tensor([[1, 0], [0, 0], [0, 1]])).tolist()
        [0, 2]
        >>> knowledge(torch.tensor([[False, True]])).tolist()
        [[[0.0, 0.0, 0.0], [0.0, 0.0, 1.0]]]
    """

    def __init__(self, num_findings: int, width: int, *, length: int | None = None, source: str = "rks") -> None:
        super().__init__()
        require_choice("knowledge source", source, ("rks", "pks"))
        self.source = source
        shape = (num_findings, width) if length is None else (num_findings, length, width)
        self.register_buffer("pks", torch.full(shape, torch.nan))
        self.register_buffer("rks", torch.full(shape, torch.nan))
        self._known_to_be_fitted = False

    @torch.no_grad()
    def fit(self, embeddings: Tensor, labels: Tensor, candidates: tuple[Tensor, Tensor] | None = None) -> Tensor:
        """Fit both sets.

        Args:
            embeddings: [reports, width] or [reports, length, width].
            labels: [reports, findings], positive where a report has the finding.
            candidates: the embeddings and labels of the texts from which RKS is chosen, if these are not the reports
                themselves. A finding that has no candidate keeps its PKS.

        Returns:
            For each finding, the index of the text that stands for it, or -1 where there is none.
        """
        findings, *entry = self.pks.shape
        if list(embeddings.shape[1:]) != entry or labels.shape != (len(embeddings), findings) or not len(labels):
            raise UserError(
                f"Expected embeddings [reports, {', '.join(map(str, entry))}] and labels [reports, {findings}] of at "
                f"least one report, but got {list(embeddings.shape)} and {list(labels.shape)}."
            )
        members = (labels > 0).T.to(self.pks)  # [findings, reports]
        means = members @ embeddings.flatten(1).to(self.pks) / members.sum(1, keepdim=True).clamp(min=1)
        self.pks.copy_(means.view_as(self.pks))
        self.rks.copy_(self.pks)

        texts, text_labels = candidates or (embeddings, labels)
        if not len(texts):
            return torch.full((findings,), -1)
        is_candidate = (text_labels > 0).T.to(self.pks.device)
        cosines = functional.normalize(means, dim=1) @ functional.normalize(texts.flatten(1).to(means), dim=1).T
        nearest = cosines.masked_fill(~is_candidate, -torch.inf).argmax(1)
        has_candidate = is_candidate.any(1)
        self.rks[has_candidate] = texts.to(self.rks)[nearest[has_candidate]]
        return nearest.masked_fill(~has_candidate, -1).cpu()

    def forward(self, gate: Tensor) -> Tensor:
        """The entries [batch, findings, ...] for a `gate` [batch, findings], with zeros for findings that are off."""
        entries = self.entries()
        return gate.view(gate.shape + (1,) * (entries.ndim - 1)) * entries

    def entries(self) -> Tensor:
        """The set that is retrieved, with every finding on."""
        entries = self.rks if self.source == "rks" else self.pks
        if not self._known_to_be_fitted and entries.isnan().any():  # checked only once, since it stalls a GPU
            raise UserError(
                "The expert knowledge has not been fitted. Call its `fit` with embedded reports, load trained "
                "weights, or build the network with knowledge='none'."
            )
        self._known_to_be_fitted = True
        return entries
