#!/usr/bin/env bash
# usage: sbatch --nodes=N jobscripts/curve.sbatch [DECK] [-o FILE.h5] [options of hpinfer run]
#
# Throughput against the speed of each user, for hpinfer-report capacity. --dry-run --plan-for gives the time.
# Near the time limit the job saves and exits with 4; submitted again with the same nodes and -o, it carries on.
#
##SBATCH --account=ACCOUNT
##SBATCH --partition=PARTITION
#SBATCH --job-name=hpinfer-curve
#SBATCH --output=%x-%j.out
#SBATCH --nodes=2
#SBATCH --time=08:00:00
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

read_arguments curve.toml "$@"
output=${output:-$deck_name-$SLURM_JOB_ID.h5}
on_ranks "$all_ranks" "$program" run "$deck" --resume -o "$output" "${options[@]}"
if ((status == 4)); then say_how_to_resume "$output"; fi
exit "$status"
