# This machine: every GPU that it has, or else its CPU.
scheduler: local
device: auto
stages:
  temporal: {gpus_per_node: 1}
