# Draft chest X-ray reports with EKAGen, from a table of images and their reports.
#   python -m monai.bundle run training --config_file train.yaml --cohort studies.csv --output_dir RUN
# Any line can be overridden, here or from a second config file: --max_epochs 20, --network_def#width 256.
# "auto" is chosen once from the cohort, as docs/chest_report.md lists. {default: X} is X unless a preset replaces it.
# RUN/config.json shows the config as it ran.

# The table. One with findings and no reports trains the classifier alone.
cohort: null                # subject, study, image, report; optionally view, split and a column for each finding
output_dir: null
findings: null              # any list of names; by default the 14 of CheXpert
labeller: rules             # reads the findings that the table has no column for; chexbert, or a plugin's
test_site: null             # hold out this site; a `split` column wins over this and the next
test_fraction: 0.2          # or else this share of the people
folds: 1                    # reports are not cross-validated

# The image networks. Each is a timm name, a Hugging Face id, monai/densenet121, tiny or a plugin's, or a mapping with
# such a name and its options.
preset: default             # or paper: the overlay presets/paper.yaml
classifier: auto            # the DiagnosisBot; auto is the next two lines, or resnet18 without pretrained weights
usual_classifier: {name: vit_small_patch14_dinov2.lvd142m, blocks: [6, 8]}
usual_image_size: 336
frozen: auto                # keep the classifier's encoder as it is, cache its features, and train `patch_head` on them
patch_head: {folds: 4, width: 48, patch_share: 0.3, shared_score: true}
augmented_copies: auto      # of each training image, which a frozen encoder reads once beside the image itself
locator: {default: null}    # the anomaly locator; null lets the classifier serve
backbone: {default: null}   # the generator's own ResNet or ViT; null lets it read the classifier's features
pretrained: true
backbone_weights: null      # a local file in place of the downloaded weights of what the generator reads
start_from: null            # a trained bundle to fine-tune
classifiers_from: null      # a trained bundle whose classifiers are taken as they are
image_size: auto
equalise: auto              # equalise each image's histogram; auto does so if the training images are equalised

# The generator
knowledge: rks              # IEK: rks, pks or none
gating: true                # each image gets only its own findings' knowledge
text_encoder: null          # a BERT, by hub name or folder, to embed the knowledge in place of the generator
adm: true                   # dim the image outside the regions behind its findings
gid: frozen                 # the teacher that is distilled: frozen, moving (an average of the student) or none
outline: {default: true}    # learn and write a sentence for each finding first
finding_weight: auto        # in the loss, of the words of a sentence that states a finding; other words have 1
true_gate: {default: true}  # train on the true findings instead of the classifier's; validation has the classifier's
warm_start: false           # the student starts from the teacher, and keeps its knowledge
min_count: auto             # the people whose training reports must share a word, or a sentence of the knowledge
decoding:                   # values for the inferer; the combination with the best validation BLEU-4 plus F1 is kept
  beams: {default: [1, 3]}
  length_bonus: {default: [0.15, 0.3]}
  no_repeat: {default: [8]}

# Training
max_epochs: auto            # of the student and, if given, of the two below
classifier_epochs: auto
teacher_epochs: auto
learning_rate: auto         # of the generators and, if given, of the classifiers
classifier_learning_rate: auto
classifier_weight_decay: auto
batch_size: {default: 32}
seed: 0
device: auto
precision: auto             # float32, bfloat16
cache_dir: null             # prepared images; RUN/cache by default; runs can share one
tensorboard: false

imports: [$import monai_climat]
workflow: $monai_climat.workflow("report")
bundle_root: $@workflow.bundle_root
dataset_dir: null           # MONAI asks for it; image paths are relative to the table

# These follow from the cohort and the settings above, and cannot be set.
num_findings: auto
vocab_size: auto
knowledge_width: auto
outline_def: auto
stage: "%stages#classifier" # this and the next four are those of the stage that is running
stage_network: null
teacher: null
train_set: null
val_set: null

preprocessing:
  _target_: Compose
  transforms:
  - {_target_: LoadRadiographd, keys: image}
  - {_target_: HistogramNormalized, keys: image, min: 0, max: 1, _disabled_: $not @equalise}
  - {_target_: FitToSquared, keys: image, size: "@image_size"}
augmentation:               # for the classifiers. It never flips, since the reports name sides.
  {_target_: RandBatchAugmentd, keys: image, rotate: 7, zoom: 0.12, shift: 0.04, gamma: [0.75, 1.35]}

network_def:
  _target_: EKAGen
  vocab_size: "@vocab_size"
  num_findings: "@num_findings"
  classifier: "@classifier"
  patch_head: $@patch_head if @frozen else None
  locator: "@locator"
  backbone: "@backbone"
  pretrained: "@pretrained"
  adm: "@adm"
  theta: 0.4
  gamma: 0.4
  dilation: 5
  knowledge: "@knowledge"
  gating: "@gating"
  pooling: concat
  knowledge_width: "@knowledge_width"
  width: {default: 128}
  encoder_layers: {default: 1}
  decoder_layers: {default: 2}
  heads: {default: 4}
  feedforward: {default: 384}
  dropout: 0.1
  image_noise: {default: 0}
  max_length: 128
loss_def: {_target_: GlobalDistillationLoss, delta: 1.28, temperature: 4}

stages:
  classifier:               # the classifier, and then the locator
    objective: {_target_: FindingObjective, network: "@stage_network", side_weight: 1.5}
    max_epochs: "@classifier_epochs"
    lr: "@classifier_learning_rate"
    backbone_lr_multiplier: 1
    schedule: cosine
    clip_norm: 1
    weight_decay: "@classifier_weight_decay"
    ema_epochs: 1           # the weights that are scored and kept are a moving average over this many epochs
  generator:                # the teacher, and then the student
    objective:
      _target_: ReportObjective
      network: "@stage_network"
      loss: "@loss_def"
      teacher: "@teacher"
      momentum: $0.999 if @gid == 'moving' else None
    max_epochs: "@max_epochs"
    lr: "@learning_rate"
    backbone_lr_multiplier: 0.1
    schedule: {default: cosine}
    clip_norm: {default: 1}
    weight_decay: {default: 0.05}
    ema_epochs: 0
optimizer:
  _target_: torch.optim.AdamW
  params:
    {_target_: parameter_groups, objective: "@stage#objective", backbone_lr: $@stage#backbone_lr_multiplier * @optimizer#lr}
  lr: "@stage#lr"
  weight_decay: "@stage#weight_decay"
  fused: true

train:
  dataset: "@train_set"
  dataloader:
    {_target_: BatchLoader, dataset: "@train#dataset", batch_size: "@batch_size", shuffle: true, seed: "@seed", device: "@device"}
  inferer: {_target_: ReportInferer, outline: "@outline_def"}
  handlers: []
  trainer:
    _target_: FastTrainer
    objective: "@stage#objective"
    optimizer: "@optimizer"
    augmentation: "@augmentation"
    train_data_loader: "@train#dataloader"
    max_epochs: "@stage#max_epochs"
    schedule: "@stage#schedule"
    clip_norm: "@stage#clip_norm"
    device: "@device"
    precision: "@precision"
    seed: "@seed"
    train_handlers: "@train#handlers"
validate:
  dataset: "@val_set"
  dataloader: {_target_: BatchLoader, dataset: "@validate#dataset", batch_size: "@batch_size", device: "@device"}
  handlers: []
  evaluator:
    _target_: FastEvaluator
    network: "@stage_network"
    step: $@stage#objective.validate
    val_data_loader: "@validate#dataloader"
    device: "@device"
    precision: "@precision"
    val_handlers: "@validate#handlers"
  stopping:
    _target_: BestWeightsHandler
    evaluator: "@validate#evaluator"
    objective: "@stage#objective"
    ema_epochs: "@stage#ema_epochs"
    score_start: $@start_from is not None

training: $@workflow.train()
run: "@training"
