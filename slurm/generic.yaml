# A start for any SLURM cluster with four GPUs to a node. Copy it, or add what your site wants:
#   horl run CONFIG --site generic site.sbatch.partition=gpu site.sbatch.account=PROJECT
scheduler: slurm
device: cuda
stages:
  default: {gpus_per_node: 1, cpus_per_task: 8, time: "04:00:00"}
  prepare: {gpus_per_node: 0, array: 8, time: "01:00:00"}
  detector: {nodes: 2, gpus_per_node: 4, time: "12:00:00"}
  relations: {nodes: 2, gpus_per_node: 4, time: "08:00:00"}
  extract: {array: 8, time: "01:00:00"}
  temporal: {time: "02:00:00"}
  evaluate: {gpus_per_node: 0, time: "00:30:00"}
