# The thesis's ResNet-50 system, which alone uses Algorithm 1's substitution and trains RelDN without weight decay.
extends: action_genome_thesis

detector:
  backbone: resnet50

relations:
  train: {weight_decay: 0}

extract:
  substitution: 0.2
