# For an allocation of your own: `horl run` only checks and records the run, and `horl stage` computes it.
scheduler: manual
device: auto
