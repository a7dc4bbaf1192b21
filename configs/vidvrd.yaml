# ImageNet-VidVRD: every 15th frame that has a true relation. Give data.root on the command line.
data:
  format: vidvrd

relations:
  model: reldn
  train_pairs: 128
  train: {epochs: 20, batch_size: 64, lr: 0.003}

extract:
  batch_size: 256

temporal:
  model: horl-linear
