#!/bin/bash
# A sweep on every core of two nodes. A program that calls inspan_run needs only its own name here.
#SBATCH --nodes=2
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=1:00:00
# The job outlives the loss of a node.
#SBATCH --no-kill

inspan run --array 1-100 -- ./simulate {}
