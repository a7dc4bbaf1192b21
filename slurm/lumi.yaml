# LUMI-G (CSC): 8 AMD GCDs and 56 usable cores to a node. NOT TRIED ON THAT SITE: check it with `horl doctor`.
# Add site.sbatch.account=project_ID, and use a ROCm build of PyTorch, in which the device is still called cuda.
# To run in one of the site's containers:
#   container: [singularity, exec, /path/to/pytorch.sif]
#   python: /path/inside/bin/python
extends: generic
sbatch: {partition: small-g}
gpu_flag: gpus-per-node
max_jobs: 200
stages:
  default: {cpus_per_task: 7}
  detector: {nodes: 1, gpus_per_node: 8, sbatch: {partition: standard-g}}
  relations: {nodes: 1, gpus_per_node: 8, sbatch: {partition: standard-g}}
  prepare: {gpus_per_node: 1}
  evaluate: {gpus_per_node: 1}
