# The CLIMAT paper's knee experiment. docs/paper.md says where it still differs.
usual_horizons: [1, 2, 3, 4, 5, 6, 7, 8]
test_site: C
folds: 5
skip_top_grade: true
score_first_visits: true
grader: null
image_size: 256
image_rows: null
prepared_size: $@image_size * 35 // 32
augmentation#size: "@image_size"
augmentation#rotate: 10
augmentation#zoom: 0
augmentation#shift: 0
augmentation#gamma: [0.5, 1.5]
augmentation#contrast: 0
augmentation#noise: 0.03
batch_size: 128
learning_rate: 1.0e-4
context_width: 128
mlp_width: 256
dropout: 0.3
network_def#depths: [2, 2, 4]
network_def#bins: 4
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
