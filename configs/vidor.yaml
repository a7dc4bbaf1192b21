# VidOR: every 30th frame that has a true relation, tested on its validation videos. Give data.root on the command line.
data:
  format: vidor
  bad_boxes: drop

relations:
  model: reldn
  train_pairs: 128
  prior_smoothing: 40  # a video repeats its pairs in many frames, so the counts overstate the evidence
  train: {epochs: 4, batch_size: 64, lr: 0.001}

temporal:
  model: horl-tracks
  visual: false  # with its videos, pair features would take hundreds of GB
  train: {epochs: 5}
