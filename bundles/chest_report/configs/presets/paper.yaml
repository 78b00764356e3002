# The sizes and training of the EKAGen paper. docs/chest_report.md says where it still differs.
classifier: {name: swin_tiny_patch4_window7_224, size: 224}
frozen: false
locator: resnet34
backbone: {name: resnet101, output_stride: 16, freeze: 2, freeze_norm: true}
image_size: 300
network_def#width: 256
network_def#encoder_layers: 6
network_def#decoder_layers: 6
network_def#heads: 8
network_def#feedforward: 2048
outline: false
finding_weight: 1
true_gate: false
batch_size: 8
max_epochs: 50
learning_rate: 1.0e-4
decoding#beams: [1]
decoding#length_bonus: [0]
decoding#no_repeat: [0]
stages#generator#schedule: step
stages#generator#clip_norm: 0.1
stages#generator#weight_decay: 1.0e-4
