# Action Genome as the HORL thesis scores it: every box, no graph constraint, output + input, and borrowed boxes.
extends: action_genome

detector:
  backbone: resnet101

temporal:
  model: horl-linear
  fusion: thesis
  borrow: true
  train: {epochs: 5, batch_size: 32}

evaluate:
  protocols: [unconstrained]
  k: [20, 50, 100]
