import pytest
import torch

from monai_climat.errors import UserError
from monai_climat.networks import EKAGen, InstanceExpertKnowledge

EMBEDDINGS = torch.tensor([[4.0, 0.0], [0.0, 4.0], [0.2, 0.1], [5.0, 5.0]])
LABELS = torch.tensor([[1, 0, 0], [1, 1, 0], [1, 0, 0], [0, 1, 0]])


def test_pks_is_the_mean_and_rks_the_member_nearest_by_cosine():
    knowledge = InstanceExpertKnowledge(3, 2)
    chosen = knowledge.fit(EMBEDDINGS, LABELS)
    torch.testing.assert_close(knowledge.pks, torch.tensor([[1.4, 4.1 / 3], [2.5, 4.5], [0, 0]]))
    # Report 3 points closest to the first mean, but lacks that finding; report 2 is far away, but at a small angle.
    assert chosen.tolist() == [2, 3, -1]
    torch.testing.assert_close(knowledge.rks, torch.tensor([[0.2, 0.1], [5, 5], [0, 0]]))


@pytest.mark.parametrize("source", ["rks", "pks"])
def test_a_gate_zeroes_the_findings_that_are_off_and_the_state_dict_holds_the_rest(source):
    fitted, loaded = InstanceExpertKnowledge(3, 2), InstanceExpertKnowledge(3, 2, source=source)
    fitted.fit(EMBEDDINGS, LABELS)
    loaded.load_state_dict(fitted.state_dict())
    retrieved = loaded(torch.tensor([[False, True, False]]))[0]
    assert retrieved.tolist() == [[0, 0], getattr(fitted, source)[1].tolist(), [0, 0]]


def test_shapes_that_disagree_are_both_shown():
    with pytest.raises(UserError, match=r"\[4, 2\] and \[3, 3\]"):
        InstanceExpertKnowledge(3, 2).fit(EMBEDDINGS, LABELS[:3])


def test_knowledge_that_was_never_fitted_refuses_to_run_even_after_a_round_trip():
    knowledge = InstanceExpertKnowledge(3, 2)
    knowledge.load_state_dict(InstanceExpertKnowledge(3, 2).state_dict())
    with pytest.raises(UserError, match="has not been fitted"):
        knowledge(torch.ones(1, 3))
    network = EKAGen(8, classifier="tiny", pretrained=False)
    with pytest.raises(UserError, match="has not been fitted"):
        network(torch.rand(1, 1, 32, 32), torch.tensor([[1, 4]]))
