# Any Slurm cluster: its default account and partition, and the Python that submitted the run.
# Workers take one GPU if the cluster has any, and otherwise run on CPUs and say so.
dtype: float32            # every device can do it
require_gpu: false

worker:
  max_time: 1-00:00:00

reducer:
  max_time: 1-00:00:00
