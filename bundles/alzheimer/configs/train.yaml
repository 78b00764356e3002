# Forecast the clinical status in Alzheimer's disease from FDG-PET, MRI measures and clinical variables.
#   python -m monai.bundle run training --config_file train.yaml --cohort visits.csv --output_dir RUN
# Any line can be overridden, here or from a second config file: --max_epochs 20, --network_def#heads 8.
# "auto" is chosen once from the cohort, as docs/forecasting.md lists. {default: X} is X unless a preset replaces it.
# RUN/config.json shows the config as it ran.

# The table
cohort: null                # the table of visits
output_dir: null
targets: [diagnosis]
horizons: auto              # years; [] is plain grading; auto takes those of `usual_horizons` that have labels
variables: auto             # column names, all or none; auto takes those of `columns` that the table has
tolerance: 0.5              # years by which a visit may miss a horizon
classes: null               # the grades from best to worst, where their order is not plain
final_grades: null          # states that last for good, besides those that are recognised, such as dead and TKR
final_as_grade: {default: false}      # learn a final state as one more grade, as the paper does; this biases its risk
use_grades: {default: true}           # also forecast with today's grade and the earlier visits known
skip_top_grade: {default: false}      # do not forecast from a visit at the top grade
score_first_visits: {default: false}  # score each person's first visit only
usual_horizons: [1, 2, 4]
columns:
  variables: [age, ptgender, ptmarry, ptraccat, ptethcat, pteducat, apoe4, cdrsb, adas11, mmse, moca, faq, ravlt,
    ecogpt, ecogsp, abeta, tau, ptau]
  measurements: [hippocampus, wholebrain, entorhinal, fusiform, midtemp, icv]
  groups:
    ravlt: [ravlt_immediate, ravlt_learning, ravlt_forgetting, ravlt_perc_forgetting]
    ecogpt: [ecogptmem, ecogptlang, ecogptvisspat, ecogptplan, ecogptorgan, ecogptdivatt, ecogpttotal]
    ecogsp: [ecogspmem, ecogsplang, ecogspvisspat, ecogspplan, ecogsporgan, ecogspdivatt, ecogsptotal]

# Splits and calibration
test_site: {default: null}            # hold out this site; a `split` column wins over this and the next
test_fraction: {default: 0.2}         # or else this share of the people; 0 scores everyone by nested cross-validation
folds: auto                 # models to average, each validated on its own part of the people
temperature: {default: true}          # scale the logits by temperatures fitted on validation data
blend: {default: true}                # mix the forecasts with the baselines', by weights fitted on validation data
coverage: 0.9               # of the prediction sets
subgroups: null             # the columns by whose values the scores are repeated; null is site and sex

# Images
spatial_dims: 3
image_size: auto
flip: auto                  # train on mirrored images too, and average each prediction over both
invert: auto                # the share of training images that are turned into their negatives

# The model
preset: default             # or paper: the overlay presets/paper.yaml
network: climat             # climat_v1, fcn, gru, lstm, mmtf, reformer, informer, autoformer: presets/network.yaml
transition_model: {default: true}     # start from a fitted transition model, to which the network learns a correction
readout: auto               # add a linear readout of the backbone's features to the logits
backbone: auto              # a timm name, monai/resnet18, shufflenet, tiny, a plugin's, or none to leave images out
pretrained: auto            # true wherever the backbone has published weights
backbone_weights: null      # a local file in their place
start_from: null            # a trained bundle to fine-tune
frozen: auto                # keep the backbone as it is; it then sees each image once, without augmentation
drop_path: auto             # a timm backbone's stochastic depth
image_width: auto           # of the imaging tokens
context_width: auto         # of the variables' tokens
mlp_width: auto
dropout: auto

# Training
loss: {default: club}       # ce (the default for the other networks), mtl, focal, adaptive_focal: presets/loss.yaml
consistency: auto           # the weight of the distance between the radiologist's and the practitioner's logits
diagnosis_weight: auto      # the weight of the radiologist's own cross-entropy
image_dropout: auto         # the share of rows whose image is withheld, so that a row without one can be answered
max_epochs: auto
patience: auto              # epochs without a better validation loss before stopping
score_start: auto           # the starting weights compete with each epoch's
batch_size: auto
accumulation_steps: auto    # passes into which a batch is split, to fit in memory
learning_rate: auto
backbone_lr_multiplier: auto
weight_decay: auto
seed: 0
device: auto
precision: auto             # float32, bfloat16
cache_dir: null             # prepared images; RUN/cache by default; runs can share one
tensorboard: false

imports: [$import math, $import monai_climat]
workflow: $monai_climat.workflow("forecast")
bundle_root: $@workflow.bundle_root
dataset_dir: null           # MONAI asks for it; image paths are relative to the table

# These follow from the cohort and the settings above, and cannot be set.
num_classes: auto
num_horizons: auto
variable_specs: auto
history_columns: auto
in_channels: auto
image_shape: auto
train_set: null             # of each fold
val_set: null

preprocessing:
  _target_: Compose
  transforms:
  - {_target_: LoadVolumed, keys: image, size: "@image_size", spacing: $240 / @image_size}  # a cube of 240 mm
augmentation:
  _target_: RandBatchAugmentd
  keys: image
  size: {default: null}     # of a random crop
  rotate: {default: 8}
  zoom: {default: 0.08}
  stretch: 0
  shift: {default: 0.04}
  padding_mode: zeros
  blur: 0
  gamma: {default: [0.7, 1.4]}
  contrast: {default: 0.15}
  noise: {default: 0}
  flip: "@flip"
  invert: "@invert"

network_def:
  _target_: CLIMAT
  num_classes: "@num_classes"
  num_horizons: "@num_horizons"
  variables: "@variable_specs"
  bins: {default: 0}
  log_skewed: {default: true}
  backbone: "@backbone"
  pretrained: "@pretrained"
  backbone_weights: "@backbone_weights"
  backbone_options: $dict(drop_path_rate=@drop_path) if @drop_path else None
  frozen: "@frozen"
  spatial_dims: "@spatial_dims"
  in_channels: "@in_channels"
  image_size: "@image_shape"
  image_width: "@image_width"
  context_width: "@context_width"
  version: {default: 2}
  depths: {default: [1, 1, 1]}
  heads: {default: 4}
  mlp_width: "@mlp_width"
  dropout: "@dropout"
  ordinal: {default: true}
model:
  _target_: ForecastModel
  network: "@network_def"
  use_grades: "@use_grades"
  history_columns: "@history_columns"
  transition_model: "@transition_model"
  readout: "@readout"
loss_def:
  _target_: CLUBLoss
  num_classes: "@num_classes"
  num_horizons: "@num_horizons"
  consistency: "@consistency"
  diagnosis: "@diagnosis_weight"
objective:
  {_target_: ForecastObjective, network: "@model", loss: "@loss_def", inferer: "@train#inferer", image_dropout: "@image_dropout"}
optimizer:
  _target_: torch.optim.AdamW
  params: {_target_: parameter_groups, objective: "@objective", backbone_lr: $@backbone_lr_multiplier * @optimizer#lr}
  lr: "@learning_rate"
  betas: {default: [0.9, 0.999]}
  weight_decay: "@weight_decay"
  fused: true
schedule: {default: cosine}
pass_size: $math.ceil(@batch_size / @accumulation_steps)
val_batch_size: $@pass_size if @backbone else 1024

train:
  dataset: "@train_set"
  dataloader:
    {_target_: BatchLoader, dataset: "@train#dataset", batch_size: "@pass_size", shuffle: true, seed: "@seed", device: "@device"}
  inferer: {_target_: ForecastInferer, flip: "@flip"}
  handlers: []
  trainer:
    _target_: FastTrainer
    objective: "@objective"
    optimizer: "@optimizer"
    augmentation: "@augmentation"
    train_data_loader: "@train#dataloader"
    max_epochs: "@max_epochs"
    accumulation_steps: "@accumulation_steps"
    schedule: "@schedule"
    clip_norm: 1
    device: "@device"
    precision: "@precision"
    seed: "@seed"
    train_handlers: "@train#handlers"
validate:
  dataset: "@val_set"
  dataloader: {_target_: BatchLoader, dataset: "@validate#dataset", batch_size: "@val_batch_size", device: "@device"}
  handlers: []
  evaluator:
    _target_: FastEvaluator
    network: "@model"
    step: $@objective.validate
    val_data_loader: "@validate#dataloader"
    device: "@device"
    precision: "@precision"
    val_handlers: "@validate#handlers"
  stopping:
    _target_: BestWeightsHandler
    evaluator: "@validate#evaluator"
    objective: "@objective"
    patience: "@patience"
    score_start: "@score_start"
    ema_epochs: {default: 1}          # the weights that are scored and kept are a moving average over this many epochs

training: $@workflow.train()
run: "@training"
