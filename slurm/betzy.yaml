# Betzy (Sigma2). Written from the site's documentation and not yet run there; see docs/sites.md.
account_pattern: 'nn\d+[ko]'
dtype: bfloat16
require_gpu: true
max_tasks: 1000           # the largest array

worker:                   # runs the Python that submitted the run
  partition: accel        # A100, 40 GB
  gpus: 1
  gpu_option: gpus        # --gpus-per-task is overbilled here
  cpus: 8                 # one GPU is billed as 16 CPUs in any case
  max_time: 7-00:00:00
  gpu_memory: 40G
  tflops: 100             # assumed, not measured

reducer:
  # An ordinary job takes at least four whole nodes. One page of the site's manual asks for the
  # partition and another for the QOS, so both are given.
  partition: preproc
  sbatch: {qos: preproc}
  max_time: 1-00:00:00
