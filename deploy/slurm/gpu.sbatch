#!/bin/bash
# A package on each GPU of two nodes; it sees only its own. With `--gpus 0.5`, two share one.
#SBATCH --nodes=2
#SBATCH --gres=gpu:2
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=1:00:00
#SBATCH --no-kill

inspan run --array 1-100 --gpus 1 -- ./simulate {}
