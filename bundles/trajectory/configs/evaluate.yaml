# Score a trained model on people it has not seen.
# Training copies this file to RUN/bundle/configs/evaluate.json and fills in the trained network. Run that copy:
#   python -m monai.bundle run evaluating --config_file RUN/bundle/configs/evaluate.json --cohort test.csv --output_dir OUT

cohort: null
output_dir: null
training_run: null          # the run that trained the model, if the bundle has been moved out of it
subgroups: null             # the columns by whose values the scores are repeated; null is site and sex
batch_size: 32
device: auto
precision: auto
cache_dir: null

imports: [$import monai_climat]
workflow: $monai_climat.workflow("forecast")
bundle_root: $@workflow.bundle_root
dataset_dir: null
network_def: null           # these three are written by training
preprocessing: null
inferer: null
network: $@workflow.with_weights(@network_def)
dataset: null               # set by `evaluating`: the table's prepared visits
handlers: []
evaluator:
  _target_: FastEvaluator
  network: "@network"
  step: $@inferer.step(@network)
  val_data_loader: {_target_: BatchLoader, dataset: "@dataset", batch_size: "@batch_size", device: "@device"}
  device: "@device"
  precision: "@precision"
  val_handlers: "@handlers"

evaluating: $@workflow.evaluate()
run: "@evaluating"
