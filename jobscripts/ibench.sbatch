#!/usr/bin/env bash
# usage: sbatch --nodes=N jobscripts/ibench.sbatch [DECK] [-o FILE.h5] [options of hpinfer run]
#
# The iBench comparison: ResNet-50 as bare kernels, served over NCCL or MPI, and served over HTTP by
# examples/resnet_server.py, one for each GPU. While the job runs, whoever can reach a node can use its servers.
#
# HPINFER_PYTHON names a Python with torch, transformers, flask and waitress; the default is python3.
# HPINFER_SERVER_HOST is where a node's servers listen; % stands for its name, which is the default.
# With --model FOLDER, the servers get the same weights, and their answers are checked.
#
##SBATCH --account=ACCOUNT
##SBATCH --partition=PARTITION
#SBATCH --job-name=hpinfer-ibench
#SBATCH --output=%x-%j.out
#SBATCH --nodes=2
#SBATCH --time=00:30:00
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
# shellcheck source=jobscripts/lib/example_servers.sh
source "$home/jobscripts/lib/example_servers.sh"

read_arguments ibench.toml "$@"
output=${output:-$deck_name-$SLURM_JOB_ID.h5}
# The servers and the ranks use the same GPUs and cores, in turn.
export SLURM_OVERLAP=1

choose_server "$gpus"
launch_command 'srun --mpi=none --kill-on-bad-exit=1' "$all_ranks"
start_in_background "${launch[@]}" "$home/jobscripts/lib/own-server" "${server[@]}"
wait_for_servers "$all_ranks"
# A rank sends to the server of its own place in the list, so the list is turned by a node.
IFS=, read -ra urls <<<"$(tr , '\n' <<<"$endpoint" | sort -V | paste -sd ,)"
endpoint=$(printf '%s\n' "${urls[@]:ranks_per_node}" "${urls[@]:0:ranks_per_node}" | paste -sd ,)
on_ranks "$all_ranks" "$program" run "$deck" --endpoint "$endpoint" -o "$output" "${options[@]}"
exit "$status"
