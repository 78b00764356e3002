# Forecast new visits with a trained model.
# Training copies this file to RUN/bundle/configs/inference.json and fills in the trained network. Run that copy:
#   python -m monai.bundle run inference --config_file RUN/bundle/configs/inference.json --cohort new.csv --output_dir OUT

cohort: null
output_dir: null
horizons: null              # any years ahead, up to the longest of training; null is those of training
pages: false                # also write a one-page forecast for each visit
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
dataset: null               # set by `inference`: the table's prepared visits
handlers: []
evaluator:
  _target_: FastEvaluator
  network: "@network"
  step: $@inferer.step(@network)
  val_data_loader: {_target_: BatchLoader, dataset: "@dataset", batch_size: "@batch_size", device: "@device"}
  device: "@device"
  precision: "@precision"
  val_handlers: "@handlers"

inference: $@workflow.infer()
run: "@inference"
