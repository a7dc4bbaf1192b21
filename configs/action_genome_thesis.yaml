# Action Genome as the HORL thesis scores it: every box, no graph constraint, output + input, and borrowed boxes.
extends: action_genome

detector:
  backbone: resnet101

temporal:
  fusion: thesis
  borrow: true

evaluate:
  protocols: [unconstrained]
  k: [20, 50, 100]
