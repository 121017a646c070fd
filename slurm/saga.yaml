# Saga (Sigma2). Written from the site's documentation and not yet run there; see docs/sites.md.
account_pattern: 'nn\d+[ko]'
requires:
  SENTBATCH_IMAGE: the full path of an image built from slurm/worker.def
dtype: bfloat16
require_gpu: true
max_tasks: 1000           # the largest array

worker:
  partition: a100         # 80 GB; the P100s in accel have 16 GB and no bfloat16
  gpus: 1
  gpu_option: gpus
  cpus: 8                 # one GPU is billed as 8 CPUs in any case
  max_time: 14-00:00:00
  gpu_memory: 80G
  tflops: 100             # assumed, not measured
  setup:
    - 'test -r "$SENTBATCH_IMAGE" || { echo "SENTBATCH_IMAGE: cannot read $SENTBATCH_IMAGE" >&2; exit 1; }'
    # These nodes have AMD processors, and the default modules are built for Intel.
    - module --quiet purge
    - module --force swap StdEnv Zen2Env
  python: >-
    apptainer exec --nv --bind "$SENTBATCH_RUN" --bind "$SENTBATCH_MODEL_CACHE"
    --env PYTHONPATH="$PYTHONPATH" "$SENTBATCH_IMAGE" python

reducer:                  # in the default partition, normal
  max_time: 7-00:00:00
