#!/usr/bin/env bash
# usage: jobscripts/node-health.sh PARTITION [options of sbatch] [-- [DECK] [-o FOLDER] [options of hpinfer run]]
#
# Submits node-health.sbatch as an array with one task on each node of the partition, and prints its job id.
# --nodelist=HOSTS narrows it to those nodes. Nodes that are down or drained are left out, and named.
# shellcheck source=jobscripts/lib/program.sh
source "$(dirname "$(realpath "$0")")/lib/program.sh"
case ${1:-} in '' | -*) die "name a partition first; see --help" ;; esac

partition=$1 chosen=() for_sbatch=()
shift
while (($#)) && [[ $1 != -- ]]; do
  case $1 in
    --nodelist=*) chosen=("--nodes=${1#*=}") ;;
    -w | --nodelist) chosen=("--nodes=${2:-}") && shift ;;
    *) for_sbatch+=("$1") ;;
  esac
  shift || die "--nodelist needs hosts after it"
done
shift || true
read_arguments node-health.toml "$@"

hosts=()
while read -r host state; do
  if [[ $state =~ ^(down|drain|fail|inval|future|unknown)|\*$ ]]; then
    say "left out $host, which is $state"
  else
    hosts+=("$host")
  fi
done < <(sinfo --noheader --Node "--partition=$partition" "${chosen[@]}" --format='%N %T')
((${#hosts[@]})) || die "the partition $partition has no such node that takes jobs"

# Left to itself, Slurm would give many tasks the same node. So the array is held until each has its own.
job=$(sbatch --parsable --hold "--array=0-$((${#hosts[@]} - 1))" "--partition=$partition" "${for_sbatch[@]}" \
  "$home/jobscripts/node-health.sbatch" "$@")
job=${job%%;*}
trap 'scancel "$job"' EXIT
for task in "${!hosts[@]}"; do
  ! $stopping || exit 4
  scontrol update "JobId=${job}_$task" "ReqNodeList=${hosts[task]}"
done
scontrol release "$job"
trap - EXIT
say "${#hosts[@]} node(s) will report to ${output:-$deck_name-$job}/"
echo "$job"
