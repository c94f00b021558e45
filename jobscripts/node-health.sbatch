#!/usr/bin/env bash
# usage: jobscripts/node-health.sh PARTITION ...   for an array over all nodes; see its --help
#        sbatch --nodelist=HOST jobscripts/node-health.sbatch [DECK] [-o FOLDER] [options of hpinfer run]
#
# Judges one node in under a minute. It leaves HOST.h5, HOST.xml and HOST.status in the folder.
#
##SBATCH --account=ACCOUNT
##SBATCH --partition=PARTITION
#SBATCH --job-name=hpinfer-node-health
#SBATCH --output=%x-%j.out
#SBATCH --nodes=1
#SBATCH --time=00:10:00
#SBATCH --signal=B:USR1@60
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

read_arguments node-health.toml "$@"
output=${output:-$deck_name-${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}}
mkdir -p -- "$output" || die "cannot make the folder $output"
stem=$output/${hosts[0]}
# A node on which no rank starts gets its line too.
trap 'echo "${hosts[0]} $?" >"$stem.status"' EXIT
on_ranks "$all_ranks" "$program" run "$deck" -o "$stem.h5" --junit "$stem.xml" "${options[@]}"
exit "$status"
