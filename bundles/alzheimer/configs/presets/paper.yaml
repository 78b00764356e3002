# The CLIMAT paper's Alzheimer's experiment. docs/paper.md says where it still differs.
test_fraction: 0
folds: 10
batch_size: 36
learning_rate: 1.0e-5
context_width: 256
mlp_width: 512
dropout: 0.2
network_def#depths: [2, 2, 2]
use_grades: false
temperature: false
blend: false
final_as_grade: true
transition_model: false
readout: false
frozen: false
drop_path: 0
flip: false
invert: 0
image_width: null
network_def#log_skewed: false
network_def#ordinal: false
consistency: 0.5
diagnosis_weight: 0
image_dropout: 0
max_epochs: 50
patience: 10
backbone_lr_multiplier: 1
weight_decay: 0
optimizer#betas: [0.95, 0.999]
schedule: constant
validate#stopping#ema_epochs: 0
