#!/bin/bash
# A CPU node and a GPU node as one cluster; give each part its --partition. A package gets four
# cores or a GPU, and INSPAN_VARIANT (0 or 1) tells it which.
#SBATCH --nodes=1 --exclusive --mem=0 --time=1:00:00 --no-kill
#SBATCH hetjob
#SBATCH --nodes=1 --exclusive --mem=0 --time=1:00:00 --no-kill --gres=gpu:2

inspan run --array 1-100 --needs cpus=4 --needs gpus=1 -- ./simulate {}
