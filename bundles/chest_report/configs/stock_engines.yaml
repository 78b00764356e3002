# MONAI's own trainer and evaluator, in float32 and without gradient clipping. Their network is the stage's objective.
#   python -m monai.bundle run training --config_file "['train.yaml','stock_engines.yaml']" ...
train#handlers:
- {_target_: ScheduleHandler, schedule: "@stage#schedule"}
train#trainer:
  _target_: SupervisedTrainer
  _requires_: "$@optimizer.register_step_post_hook(lambda *_: @stage#objective.after_step())"
  device: "@device"
  max_epochs: "@stage#max_epochs"
  train_data_loader: "@train#dataloader"
  prepare_batch: {_target_: PrepareObjectiveBatch, augmentation: "@augmentation"}
  network: "@stage#objective"
  loss_function: "$lambda loss, _: loss"
  optimizer: "@optimizer"
  decollate: false
  train_handlers: "@train#handlers"
validate#evaluator:
  _target_: SupervisedEvaluator
  device: "@device"
  val_data_loader: "@validate#dataloader"
  prepare_batch: {_target_: PrepareObjectiveBatch}
  network: "@stage#objective"
  inferer: "$lambda batch, objective: objective.validate(batch)"
  key_val_metric:
    val_loss:
      _target_: ignite.metrics.Loss
      output_transform: "$lambda output: (output['pred']['loss'], output['pred']['count'])"
      loss_fn: "$lambda loss, count: loss.sum() / count.sum()"
      batch_size: "$lambda count: count.sum().item()"
  metric_cmp_fn: "$lambda current, best: best < 0 or current < best"
  decollate: false
  val_handlers: "@validate#handlers"
