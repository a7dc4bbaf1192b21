# HORL-Tracks without one part at a time: horl sweep vidvrd data.root=vidvrd-dataset.zip --file tracks_ablations
grid:
  seed: [0, 1, 2]
cases:
  - &whole
    temporal.motion: true
    temporal.layers: 2
    temporal.shared_words: true
    temporal.mirror: [[left, right]]
    temporal.reverse: [[toward, away]]
    temporal.shake: 1
    temporal.train.averaging: 0.3
  - {<<: *whole, temporal.motion: false}
  - {<<: *whole, temporal.layers: 0}
  - {<<: *whole, temporal.shared_words: false}
  - {<<: *whole, temporal.mirror: null, temporal.reverse: null}
  - {<<: *whole, temporal.shake: 0}
  - {<<: *whole, temporal.train.averaging: 0}
