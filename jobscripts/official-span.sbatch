#!/usr/bin/env bash
# usage: sbatch --nodes=N jobscripts/official-span.sbatch [DECK] [-o FILE.h5] [options of hpinfer run]
#
# The official Rspan; with small-span.toml, its small class. Unless the deck or --expert-parallel gives the size
# of an expert group, it is the smallest power of two that exceeds a node, so that every group spans nodes.
# Near the time limit the job saves and exits with 4; submitted again with the same nodes and -o, it carries on.
#
##SBATCH --account=ACCOUNT
##SBATCH --partition=PARTITION
#SBATCH --job-name=hpinfer-span
#SBATCH --output=%x-%j.out
#SBATCH --nodes=4
#SBATCH --time=02:30:00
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

read_arguments official-span.toml "$@"
if [[ " ${options[*]}" != *' --expert-parallel'* ]] && ! grep -qE '^\s*expert_parallel\s*=' "$deck"; then
  ((${#hosts[@]} > 1)) || die "Rspan needs two nodes or more; for an unofficial run, give --expert-parallel"
  # It must divide the number of experts, which is a power of two.
  for ((group = 2; group <= ranks_per_node; group *= 2)); do :; done
  ((all_ranks % group == 0)) ||
    die "$all_ranks ranks do not divide into expert groups of $group, the smallest that exceed a node;" \
      "change the number of nodes, or give --expert-parallel"
  options+=(--expert-parallel "$group")
fi
output=${output:-$deck_name-$SLURM_JOB_ID.h5}
on_ranks "$all_ranks" "$program" run "$deck" --resume -o "$output" "${options[@]}"
if ((status == 4)); then say_how_to_resume "$output"; fi
exit "$status"
