#!/usr/bin/env bash
# usage: sbatch --nodes=N jobscripts/acceptance.sbatch [DECK] [-o FILE.h5] [options of hpinfer run]
#
# Judges every GPU, link and node, in about 15 minutes. Beside FILE.h5 it leaves FILE.xml, for JUnit readers,
# and FILE.exclude, the hosts under suspicion. For a burn-in: sbatch --time=3:00:00 ... burn-in.toml
#
##SBATCH --account=ACCOUNT
##SBATCH --partition=PARTITION
#SBATCH --job-name=hpinfer-acceptance
#SBATCH --output=%x-%j.out
#SBATCH --nodes=2
#SBATCH --time=01:00:00
#SBATCH --signal=B:USR1@180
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

read_arguments acceptance.toml "$@"
output=${output:-$deck_name-$SLURM_JOB_ID.h5}
on_ranks "$all_ranks" "$program" run "$deck" -o "$output" --junit "${output%.h5}.xml" "${options[@]}"
# After a refusal, a file of that name is that of another job.
if ((status != 2)) && [[ -e $output ]] && suspects=$("$program" show "$output" --exclude); then
  echo "$suspects" >"${output%.h5}.exclude"
fi
if ((status == 4)); then say_how_to_resume "$output" --resume; fi
exit "$status"
