# The recipe of the shipped model knee_kl: plain KL 0-4 grading. docs/knee_kl.md has the command.
horizons: []
variables: none
merge_kl01: false
oai: true                   # under other ids
grader: null
preprocessing:
  _target_: Compose
  transforms:
  - {_target_: LoadRadiographd, keys: image}
  - {_target_: CutJointd, keys: image, size: [112, 384], span: 1.2}
  - {_target_: NormalizeLocalContrastd, keys: image, window: 0.2}
augmentation#rotate: 4
augmentation#zoom: 0.1
augmentation#stretch: 0.2   # other hospitals' exports are often squeezed
augmentation#shift: 0.05
augmentation#padding_mode: reflection
augmentation#blur: 2
augmentation#gamma: [0.75, 1.3]
augmentation#contrast: 0.25
augmentation#noise: 0.04
flip: true                  # so that the side need not be known
invert: 0                   # CutJointd turns negatives
backbone: tf_efficientnetv2_b0.in1k
drop_path: 0.15
max_epochs: 13
patience: 13
batch_size: 32
learning_rate: 1.0e-3
backbone_lr_multiplier: 1.2
weight_decay: 0.1
validate#stopping#ema_epochs: 2
