# VG150, still images, with or without their pixels, and with its standard splits. Give data.root on the command line.
data:
  format: vg150

detector:
  backbone: resnet50
  weights: imagenet
  max_detections: 64

relations:
  model: reldn
  activation: softmax  # one predicate a pair, as in the Visual Genome literature
  train_pairs: 256
  train: {epochs: 4, batch_size: 32, lr: 0.001}

extract:
  max_pairs: 512

evaluate:
  protocols: [unconstrained, vg-with, vg-no]
  k: [20, 50, 100]
