#!/usr/bin/env bash
# usage: sbatch jobscripts/strong-scaling.sbatch [DECK] [--sizes 1,2,4] [--split tensor|expert|pipeline] [-o FOLDER]
#                                                [options of hpinfer run]
#
# One copy of a language model, split over 1, 2, 4 and 8 ranks, as far as the job has GPUs. The split is
# tensor-parallel unless --split says otherwise; for expert, also give a mixture of experts with --model.
#
##SBATCH --account=ACCOUNT
##SBATCH --partition=PARTITION
#SBATCH --job-name=hpinfer-strong-scaling
#SBATCH --output=%x-%j.out
#SBATCH --nodes=1
#SBATCH --time=01:00:00
#SBATCH --signal=B:USR1@180
#SBATCH --open-mode=append
#SBATCH --exclusive
#SBATCH --mem=0
# An exclusive job gets all GPUs of its nodes, and the script starts a rank for each.
#SBATCH --gres=gpu:1

# sbatch runs a copy of this file, so Slurm is asked where the original lies.
home=$(dirname "$0")/..
[[ -z ${SLURM_JOB_ID:-} ]] ||
  home=$(squeue --noheader --jobs="$SLURM_JOB_ID" --format=%o | sed -n '1s|\(.*\)/jobscripts/.*|\1|p')
[[ -e $home/jobscripts/lib/slurm.sh ]] || home=${HPINFER_HOME:?set it to the folder that holds jobscripts/}
# shellcheck source=jobscripts/lib/slurm.sh
source "$home/jobscripts/lib/slurm.sh" || exit 2
# shellcheck source=jobscripts/lib/sweep.sh
source "$home/jobscripts/lib/sweep.sh"

sweep_allocation strong "$@"
exit "$status"
