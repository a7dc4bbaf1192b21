# Every model, over three seeds: horl sweep vidvrd data.root=vidvrd-dataset.zip --file models
# Temporal models refine RelDN. The other frame models take `smoothing`, which has nothing to train.
grid:
  seed: [0, 1, 2]
cases:
  - {relations.model: gecf, temporal.model: smoothing}
  - {relations.model: motifs, temporal.model: smoothing}
  - {relations.model: imp, temporal.model: smoothing}
  - {relations.model: graph-rcnn, temporal.model: smoothing}
  - {relations.model: reldn, temporal.model: smoothing}
  - {relations.model: reldn, temporal.model: horl-linear}
  - {relations.model: reldn, temporal.model: horl-cnn}
  - {relations.model: reldn, temporal.model: cnn-bilstm}
  - {relations.model: reldn, temporal.model: sttran}
  - {relations.model: reldn, temporal.model: horl-tracks}
