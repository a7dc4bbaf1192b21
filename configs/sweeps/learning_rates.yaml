# The frame model's and the temporal model's learning rates: horl sweep CONFIG --file learning_rates
# The detector is trained once. To sweep its rate as well, add detector.train.lr=0.01,0.02,0.04.
grid:
  relations.train.lr: [0.0003, 0.001, 0.003]
  temporal.train.lr: [0.001, 0.003, 0.01]
