# CLIMAT and CLUBLoss in MONAI's own trainer, with nothing else of this package.
imports: [$import monai_climat]
grades: $torch.arange(24) % 3
images: $torch.rand(24, 1, 16, 16) * 0.2 + @grades[:, None, None, None] / 3
labels: $torch.stack([@grades, (@grades + 1).clamp(max=2)], dim=1)
network: {_target_: CLIMAT, num_classes: 3, num_horizons: 1, backbone: tiny, image_size: 16, image_width: 16,
  context_width: 16, mlp_width: 16, depths: [1, 1, 1], dropout: 0}
loss: {_target_: CLUBLoss, num_classes: 3, num_horizons: 1}
trainer:
  _target_: SupervisedTrainer
  device: cpu
  max_epochs: 20
  network: "@network"
  loss_function: "@loss"
  key_train_metric:
    accuracy: {_target_: ForecastMetricHandler, metric_name: balanced_accuracy,
      output_transform: "$monai.handlers.from_engine(['pred', 'label'])"}
  optimizer: {_target_: torch.optim.Adam, params: "$[*@network.parameters(), *@loss.parameters()]", lr: 0.005}
  train_data_loader:
    _target_: DataLoader
    batch_size: 12
    dataset: {_target_: Dataset, data: "$[{'image': x, 'label': y} for x, y in zip(@images, @labels)]"}
