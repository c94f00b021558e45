#!/usr/bin/env bash
# usage: sbatch jobscripts/check.sbatch [options of hpinfer check]
#
# The first thing to run on a cluster: every op, each transport and the meters, on two nodes.
#
##SBATCH --account=ACCOUNT
##SBATCH --partition=PARTITION
#SBATCH --job-name=hpinfer-check
#SBATCH --output=%x-%j.out
#SBATCH --nodes=2
#SBATCH --time=00:15:00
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

on_ranks "$all_ranks" "$program" check "$@"
exit "$status"
