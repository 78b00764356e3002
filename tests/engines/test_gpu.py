import pandas as pd
import pytest
import torch

import monai_climat
from monai_climat.engines import BatchLoader, FastTrainer, ForecastObjective
from monai_climat.inferers import ForecastInferer
from monai_climat.losses import CLUBLoss
from monai_climat.networks import CLIMAT, ForecastModel
from monai_climat.transforms import RandBatchAugmentd
from tests.platform.trained import table_of, train

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("name", ["knee_oa", "alzheimer"])
def test_a_bundle_trained_on_a_gpu_predicts_alike_on_a_cpu(name, tmp_path):
    bundle = train(name, tmp_path, device="cuda", precision="bfloat16")
    on = [monai_climat.load(bundle, device=d, precision="float32").predict(table_of(name)) for d in ("cuda", "cpu")]
    pd.testing.assert_frame_equal(*(table.filter(regex="^p_") for table in on), atol=5e-3)


def test_a_training_step_never_waits_for_the_gpu():
    variables = [{"size": 2}, {"categories": 3}]
    network = ForecastModel(CLIMAT([3], 1, variables=variables, backbone="tiny", image_size=32), use_grades=True)
    objective = ForecastObjective(network, CLUBLoss(3, 1), ForecastInferer(), image_dropout=0.1).cuda()
    trainer = FastTrainer(
        objective=objective,
        optimizer=torch.optim.AdamW(objective.parameters(), fused=True),
        train_data_loader=BatchLoader(range(8), 4, shuffle=True),
        augmentation=RandBatchAugmentd("image", rotate=5, gamma=(0.5, 1.5)),
        max_epochs=1,
    )
    batch = {
        "image": torch.randint(255, (4, 1, 32, 32), dtype=torch.uint8),
        "variables": torch.randn(4, 2),
        "grades": torch.ones(4, 1).long(),
        "label": torch.ones(4, 1, 2).long(),
        "image_index": torch.arange(4),
    }
    batch = {key: item.pin_memory() for key, item in batch.items()}
    trainer.state.iteration = 1
    trainer._step(trainer, batch)
    torch.cuda.set_sync_debug_mode("error")
    try:
        output = trainer._step(trainer, batch)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert output[0]["loss"].isfinite()
