# MONAI's own trainer and evaluator, in float32 and without gradient clipping:
#   python -m monai.bundle run training --config_file "['train.yaml','stock_engines.yaml']" ...
train#handlers:
- {_target_: ScheduleHandler, schedule: "@schedule"}
train#trainer:
  _target_: SupervisedTrainer
  device: "@device"
  max_epochs: "@max_epochs"
  accumulation_steps: "@accumulation_steps"
  train_data_loader: "@train#dataloader"
  prepare_batch: {_target_: PrepareForecastBatch, objective: "@objective", augmentation: "@augmentation"}
  network: "@model"
  inferer: "@train#inferer"
  loss_function: $@objective.loss_of
  optimizer: "@optimizer"
  decollate: false
  train_handlers: "@train#handlers"
validate#evaluator:
  _target_: SupervisedEvaluator
  device: "@device"
  val_data_loader: "@validate#dataloader"
  prepare_batch: {_target_: PrepareForecastBatch, objective: "@objective"}
  network: "@model"
  inferer: "@train#inferer"
  key_val_metric:
    val_loss:
      _target_: ForecastMetricHandler
      metric_name: log_loss
      output_transform: "$lambda output: (output['pred'], output['label'])"
  metric_cmp_fn: "$lambda current, best: best < 0 or current < best"
  decollate: false
  val_handlers: "@validate#handlers"
