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
        source: the set that is retrieved, "rks" or "pks".

    Example:
        >>> knowledge = InstanceExpertKnowledge(num_findings=2, width=3)
        >>> knowledge.fit(torch.eye(3), torch.tensor([[1, 0], [0, 0], [0, 1]])).tolist()
        [0, 2]
        >>> knowledge(torch.tensor([[False, True]])).tolist()
        [[[0.0, 0.0, 0.0], [0.0, 0.0, 1.0]]]
    """

    def __init__(self, num_findings: int, width: int, *, source: str = "rks") -> None:
        super().__init__()
        require_choice("knowledge source", source, ("rks", "pks"))
        self.source = source
        self.register_buffer("pks", torch.full((num_findings, width), torch.nan))
        self.register_buffer("rks", torch.full((num_findings, width), torch.nan))
        self._known_to_be_fitted = False

    @torch.no_grad()
    def fit(self, embeddings: Tensor, labels: Tensor) -> Tensor:
        """Fit both sets from `embeddings` [reports, width] and `labels` [reports, findings], positive where present.

        Returns, for each finding, the index of the report that stands for it, or -1 where no report has it.
        """
        findings, width = self.pks.shape
        if embeddings.shape[1:] != (width,) or labels.shape != (len(embeddings), findings) or not len(labels):
            raise UserError(
                f"Expected embeddings [reports, {width}] and labels [reports, {findings}] of at least one report, "
                f"but got {list(embeddings.shape)} and {list(labels.shape)}."
            )
        embeddings = embeddings.to(self.pks)
        members = (labels > 0).T.to(self.pks.device)  # [findings, reports]
        counts = members.sum(1, keepdim=True)
        self.pks.copy_(members.to(embeddings) @ embeddings / counts.clamp(min=1))
        cosines = functional.normalize(self.pks, dim=1) @ functional.normalize(embeddings, dim=1).T
        nearest = cosines.masked_fill(~members, -torch.inf).argmax(1)
        self.rks.copy_(embeddings[nearest] * (counts > 0))
        return nearest.masked_fill(counts[:, 0] == 0, -1)

    def forward(self, gate: Tensor) -> Tensor:
        """`gate` [batch, findings] gives [batch, findings, width], with zeros for the findings that are off."""
        return gate.unsqueeze(-1) * self.entries()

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
