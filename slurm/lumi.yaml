# LUMI-G. Written from the site's documentation and not yet run there; see docs/sites.md.
account_pattern: 'project_\d+'
requires:
  SENTBATCH_IMAGE: the full path of a ROCm image built from slurm/worker.def
dtype: bfloat16
require_gpu: true
max_tasks: 200            # small-g runs 200 jobs of a user, and queues 10 more

worker:
  partition: small-g      # Slurm counts each half of an MI250X as a GPU
  gpus: 1
  gpu_option: gpus-per-node
  cpus: 7                 # a node offers 56 cores for its 8 GPUs
  sbatch: {mem-per-gpu: 60G}  # more than 64 GB is billed as a second GPU
  max_time: 3-00:00:00
  gpu_memory: 64G
  tflops: 50              # assumed, not measured
  setup:
    - 'test -r "$SENTBATCH_IMAGE" || { echo "SENTBATCH_IMAGE: cannot read $SENTBATCH_IMAGE" >&2; exit 1; }'
    # MIOpen needs a kernel cache of its own for each job, off the shared file system.
    - export MIOPEN_USER_DB_PATH="/tmp/miopen-$USER-$SLURM_JOB_ID"
    - export MIOPEN_CUSTOM_CACHE_DIR="$MIOPEN_USER_DB_PATH"
    - mkdir -p "$MIOPEN_USER_DB_PATH"
  # No --rocm: the image brings its own ROCm libraries.
  python: >-
    singularity exec --bind "$SENTBATCH_RUN" --bind "$SENTBATCH_MODEL_CACHE"
    --env PYTHONPATH="$PYTHONPATH" "$SENTBATCH_IMAGE" python

reducer:
  partition: small
  max_time: 3-00:00:00
