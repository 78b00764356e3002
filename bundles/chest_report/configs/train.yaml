# Draft chest X-ray reports with EKAGen, from a table of images and their reports.
#   python -m monai.bundle run training --config_file train.yaml --cohort studies.csv --output_dir RUN
# Any line can be overridden: --max_epochs 20, --network_def#width 256. "auto" takes the preset's value, or else one
# that suits the cohort. RUN/config.json shows what was used.

cohort: null                # the table: subject, study, image, report; optionally view, split and the findings
output_dir: null
labeller: rules             # reads the findings that the table has no column for; chexbert, or a plugin's
test_site: null             # hold out this site; a `split` column wins over both
test_fraction: 0.2          # or else this share of the people
folds: 1                    # reports are not cross-validated

preset: default             # or paper
classifier: auto            # the DiagnosisBot: a timm name, monai/densenet121, tiny, or a plugin's
locator: auto               # the anomaly locator; none lets the classifier serve
backbone: auto              # the generator's own ResNet or ViT; none lets it read the classifier's features
pretrained: true
backbone_weights: null      # a local file in place of the downloaded weights of what the generator reads
start_from: null            # a trained bundle to fine-tune
classifiers_from: null      # a trained bundle whose classifiers are taken as they are
image_size: auto

knowledge: rks              # IEK: rks, pks or none
gating: true                # each image gets only its own findings' knowledge
text_encoder: null          # a BERT, by hub name or folder, to embed the knowledge in place of the generator
adm: true                   # dim the image outside the regions behind its findings
gid: frozen                 # the teacher that is distilled: frozen, moving (an average of the student) or none
outline: auto               # learn and write a sentence for each finding first
true_gate: auto             # train the generators on the true findings instead of the classifier's
warm_start: auto            # the student starts from the teacher
min_count: auto             # of training reports that hold a word, for it to be learned

max_epochs: auto            # of the student and, if given, of the two below
classifier_epochs: auto
teacher_epochs: auto
learning_rate: auto         # of the generators and, if given, of the classifiers
classifier_learning_rate: auto
batch_size: auto
seed: 0
device: auto
precision: auto             # float32, bfloat16
cache_dir: null             # prepared images; RUN/cache by default; runs can share one
tensorboard: false

decoding: {}                # values of the inferer's arguments; the best combination on validation data is kept
presets:
  default: {classifier: {name: resnet18, freeze: 2}, locator: none, backbone: none, image_size: 256, outline: true,
    true_gate: true, warm_start: true, network_def: {image_noise: 1},
    batch_size: 32, learning_rate: 2.0e-3, classifier_learning_rate: 1.0e-3,
    decoding: {beams: [8], length_bonus: [0, 0.15, 0.3], no_repeat: [8]},
    stages: {generator: {schedule: cosine, clip_norm: 1, weight_decay: 0.05, backbone_share: 0.1}}}
  paper: {classifier: {name: swin_tiny_patch4_window7_224, size: 224}, locator: resnet34, image_size: 300,
    backbone: {name: resnet101, output_stride: 16, freeze: 2, freeze_norm: true},
    network_def: {width: 256, encoder_layers: 6, decoder_layers: 6, heads: 8, feedforward: 2048, image_noise: 0},
    outline: false, true_gate: false, warm_start: false,
    batch_size: 8, max_epochs: 50, teacher_epochs: 50, learning_rate: 1.0e-4, classifier_learning_rate: 1.0e-4,
    decoding: {beams: [1], length_bonus: [0], no_repeat: [0]},
    stages: {generator: {schedule: step, clip_norm: 0.1, weight_decay: 1.0e-4}}}

imports:
- $import monai_climat
- $from monai_climat.apps import reporting
bundle_root: $monai_climat.apps.config.bundle_root()
dataset_dir: null           # MONAI asks for it; image paths are relative to the table
vocab_size: null            # these three are set by `training`, from the reports
knowledge_width: null
outline_def: null
stage: {objective: null, augmentation: null, max_epochs: 1, lr: 0, backbone_share: 1, schedule: null, clip_norm: null,
  weight_decay: 0, average: 0}  # this and the next four are set for each stage
stage_network: null
teacher: null
train_set: null
val_set: null

preprocessing: {_target_: PrepareImage, size: "@image_size"}
network_def:
  _target_: EKAGen
  vocab_size: "@vocab_size"
  classifier: "@classifier"
  locator: "@locator"
  backbone: "@backbone"
  pretrained: "@pretrained"
  knowledge: "@knowledge"
  gating: "@gating"
  knowledge_width: "@knowledge_width"
  adm: "@adm"
loss_def: {_target_: GlobalDistillationLoss, delta: 1.28, temperature: 4}
stages:
  classifier:
    objective: {_target_: FindingObjective, network: "@stage_network"}
    augmentation: {_target_: RandBatchAugment, rotate: 7, zoom: 0.12, shift: 0.04, gamma: [0.75, 1.35]}  # never a flip
    max_epochs: "@classifier_epochs"
    lr: "@classifier_learning_rate"
    backbone_share: 1       # of that rate, for the image encoder
    schedule: cosine
    clip_norm: 1
    weight_decay: 0.05
    average: 1
  generator:                # the teacher, and then the student
    objective: {_target_: ReportObjective, network: "@stage_network", loss: "@loss_def", teacher: "@teacher",
      momentum: $0.999 if @gid == 'moving' else None}
    augmentation: null
    max_epochs: "@max_epochs"
    lr: "@learning_rate"
    average: 0
optimizer:
  _target_: torch.optim.AdamW
  params: {_target_: parameter_groups, objective: "@stage#objective", lr: "@stage#lr",
    backbone_lr: $@stage#lr * @stage#backbone_share}
  weight_decay: "@stage#weight_decay"
  fused: true

train:
  dataset: "@train_set"
  inferer: {_target_: ReportInferer, outline: "@outline_def"}
  handlers: []
  trainer:
    _target_: FastTrainer
    objective: "@stage#objective"
    optimizer: "@optimizer"
    augmentation: "@stage#augmentation"
    train_data_loader:
      {_target_: BatchLoader, dataset: "@train#dataset", batch_size: "@batch_size", shuffle: true, seed: "@seed", device: "@device"}
    max_epochs: "@stage#max_epochs"
    schedule: "@stage#schedule"
    clip_norm: "@stage#clip_norm"
    device: "@device"
    precision: "@precision"
    seed: "@seed"
    train_handlers: "@train#handlers"
validate:
  handlers: []
  evaluator:
    _target_: FastEvaluator
    network: "@stage_network"
    step: $@stage#objective.validate
    val_data_loader: {_target_: BatchLoader, dataset: "@val_set", batch_size: "@batch_size", device: "@device"}
    device: "@device"
    precision: "@precision"
    val_handlers: "@validate#handlers"
  stopping: {_target_: BestWeightsHandler, evaluator: "@validate#evaluator", average: "@stage#average"}

training: $reporting.train()
run: "@training"
