# HORL's settings, for any experiment: horl sweep CONFIG --file horl
# Only `temporal` and `evaluate` run for each trial.
grid:
  temporal.model: [horl-linear, horl-cnn]
ranges:
  temporal.train.lr: {min: 0.0005, max: 0.02, log: true}
  temporal.train.weight_decay: {min: 0.01, max: 1.0, log: true}
choices:
  temporal.hidden: [64, 128, 256]
  temporal.bottleneck: [64, 128, 256, 512]
  temporal.train.epochs: [5, 10, 30]
  temporal.train.optimizer: [adamw]
samples: 12
