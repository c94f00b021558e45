#!/usr/bin/env bash
# usage: jobscripts/scaling.sh weak|strong [DECK] [--sizes 1,2,4] [-o FOLDER] [options of hpinfer run]
#                              [-- options of mpirun]
#
# A scaling sweep under plain mpirun, with one result file for each number of ranks.
#
#   weak     the same work for each rank, with both placements
#   strong   one copy of a language model, split over all ranks
#   --sizes  the numbers of ranks; by default they double up to this host's GPUs, or up to 2 without any
#   --split  strong: tensor, expert or pipeline, the way in which the model is split; tensor by default
#
# For several hosts: jobscripts/scaling.sh weak --sizes 4,8,16 -- --hostfile hosts
# Where srun is the only launcher, it uses this node of a Slurm job, and the options after -- go to srun.
# shellcheck source=jobscripts/lib/program.sh
source "$(dirname "$(realpath "$0")")/lib/program.sh"
# shellcheck source=jobscripts/lib/sweep.sh
source "$home/jobscripts/lib/sweep.sh"
case ${1:-} in weak | strong) ;; *) die "say weak or strong first; see --help" ;; esac

kind=$1 arguments=()
shift
while (($#)) && [[ $1 != -- ]]; do
  arguments+=("$1")
  shift
done
for_mpirun=("${@:2}")

on_ranks() { supervise "$mpiexec" --bind-to none "${for_mpirun[@]}" -n "$@"; }

read_arguments "$kind-scaling.toml" "${arguments[@]}"
gpus=$(nvidia-smi -L 2>/dev/null | grep -c '^GPU ') || gpus=2
# shellcheck disable=SC2046 # numbers
take_sizes $(default_sizes "$kind" "$gpus" "$gpus")
output=${output:-$kind-scaling-$(date -u +%Y%m%dT%H%M%SZ)}
sweep "$kind" "$output"
if ((status == 4)); then say "to carry on, run the same again with -o $(printf %q "$output")"; fi
exit "$status"
