#!/usr/bin/env bash
# usage: sbatch jobscripts/mig.sbatch [DECK] [-o FILE.h5] [options of hpinfer run]
#
# One rank on each MIG slice of a node. NCCL cannot join slices, so batches travel over MPI.
#
##SBATCH --account=ACCOUNT
##SBATCH --partition=PARTITION
#SBATCH --job-name=hpinfer-mig
#SBATCH --output=%x-%j.out
#SBATCH --nodes=1
#SBATCH --time=00:30:00
#SBATCH --signal=B:USR1@180
#SBATCH --exclusive
#SBATCH --mem=0
# The slices' name at your site is in: sinfo --format=%G
#SBATCH --gres=gpu:1g.10gb:1

# sbatch runs a copy of this file, so Slurm is asked where the original lies.
home=$(dirname "$0")/..
[[ -z ${SLURM_JOB_ID:-} ]] ||
  home=$(squeue --noheader --jobs="$SLURM_JOB_ID" --format=%o | sed -n '1s|\(.*\)/jobscripts/.*|\1|p')
[[ -e $home/jobscripts/lib/slurm.sh ]] || home=${HPINFER_HOME:?set it to the folder that holds jobscripts/}
# shellcheck source=jobscripts/lib/slurm.sh
source "$home/jobscripts/lib/slurm.sh" || exit 2

read_arguments demo.toml "$@"
output=${output:-mig-$SLURM_JOB_ID.h5}
on_ranks "$all_ranks" "$home/jobscripts/lib/own-slice" "$program" run "$deck" --transport mpi -o "$output" \
  "${options[@]}"
exit "$status"
