# GECF with its paper's settings. Give data.root and, for GloVe, relations.word_vectors on the command line.
# The paper does not give the lines marked "ours", nor the numbers of detections and pairs that vg150 sets.
extends: vg150

detector:
  backbone: vgg16
  channels: 512
  hidden: 4096
  short_side: 592
  long_side: 592
  square: true
  train: {epochs: 12, batch_size: 16, lr: 0.005}  # ours

relations:
  model: gecf
  prior: false  # the paper mentions none
  backbone: coupled
  hidden: 256  # ours
  fused: 256
  pair_width: 4096
  train:
    optimizer: sgd
    batch_size: 1
    lr: 0.001
    weight_decay: 0.0001
    epochs: 12  # ours
    schedule: step  # ours
    warmup: 0.01  # ours

evaluate:
  protocols: [vg-with]
