# Olivia (Sigma2). Written from the site's documentation and not yet run there; see docs/sites.md.
account_pattern: 'nn\d+[ko]'
requires:
  SENTBATCH_IMAGE: the full path of an ARM64 image built from slurm/worker.def
dtype: bfloat16
require_gpu: true
max_tasks: 1000           # the largest array

worker:
  partition: accel        # GH200; these nodes are ARM64 and cannot run the login node's Python
  gpus: 1
  gpu_option: gpus
  cpus: 16                # only GPUs are billed in this partition
  max_time: 7-00:00:00
  gpu_memory: 96G
  tflops: 250             # assumed, not measured
  setup:
    - 'test -r "$SENTBATCH_IMAGE" || { echo "SENTBATCH_IMAGE: cannot read $SENTBATCH_IMAGE" >&2; exit 1; }'
    # Drop the x86 modules that came along from the login node.
    - module reset
    - module load NRIS/GPU
  python: >-
    apptainer exec --nv --bind "$SENTBATCH_RUN" --bind "$SENTBATCH_MODEL_CACHE"
    --env PYTHONPATH="$PYTHONPATH" "$SENTBATCH_IMAGE" python

reducer:
  partition: small        # x86, like the login nodes
  max_time: 7-00:00:00
