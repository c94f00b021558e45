#!/usr/bin/env bash
# usage: sbatch jobscripts/first-run.sbatch [-o FOLDER] [--models IMAGE,TEXT,LANGUAGE[,MIXTURE]] [--precision P]
#                                           [--batch N] [--duration S]
#
# Tries every path between GPUs, over NCCL and over MPI, on two nodes and within 20 minutes. It carries on past
# failures, and ends with a table and FOLDER.tar.gz, which has no host names, paths or serial numbers: please send
# that to hpinfer's maintainers. Exit status: 0 no row failed, 1 a row failed or did not run.
#
##SBATCH --account=ACCOUNT
##SBATCH --partition=PARTITION
#SBATCH --job-name=hpinfer-first-run
#SBATCH --output=%x-%j.out
#SBATCH --nodes=2
#SBATCH --time=00:20:00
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

# shellcheck source=jobscripts/lib/archive.sh
source "$home/jobscripts/lib/archive.sh"

folder=first-run-$SLURM_JOB_ID models=resnet50,bert-base,llama-tiny precision=auto batch=32 duration=4
while (($#)); do
  case $1 in
    -o | --output | --models | --precision | --batch | --duration) (($# > 1)) || die "$1 needs a value after it" ;;&
    -o | --output) folder=${2%/} ;;
    --models | --precision | --batch | --duration) declare "${1#--}=$2" ;;
    *) die "unknown option '$1'; the head of this script lists them" ;;
  esac
  shift 2
done
IFS=, read -r image_model text_model language_model mixture surplus <<<"$models"
[[ -n $language_model && -z $surplus ]] ||
  die "--models takes an image, a text and a language model, and perhaps a mixture of experts, between commas"
[[ ! -e $folder.tar.gz ]] || die "$folder.tar.gz exists; name another folder with -o"
mkdir "$folder" || die "name a new folder with -o"
choose_launcher

budget_s=1080 table=() failures=0

# record NAME OUTCOME SECONDS REMARK
record() {
  table+=("$(printf '%-26s %-7s %4s s  %s' "$@")")
  say "${table[-1]}"
  [[ $2 == PASS || $2 == WARN || $2 == SKIP ]] || failures=$((failures + 1))
}

# Whether the answers in a result were right, and its runs only too short or too uneven to be valid.
is_invalid_by_chance() {
  local reasons
  reasons=$(timeout 30 "$program" show "$1" --json 2>/dev/null | sed -n '/"reasons": \[$/,/^ *\]/{/"reasons":/d;/^ *"/p}')
  [[ -n $reasons ]] && ! grep -qvE '^ *"(early stopping|a backlog)' <<<"$reasons"
}

# row NAME LIMIT RANKS ARGUMENT...: a row that outlasts its limit is asked to stop, and then killed.
row() {
  local name=$1 limit=$(($2 < budget_s - SECONDS ? $2 : budget_s - SECONDS)) log=$folder/$1.log start=$SECONDS cause
  if $stopping || ((limit <= 0)); then
    record "$name" 'NOT RUN' 0 "the job's time was spent"
    return
  fi
  launch_command "$launcher" "$3"
  supervise timeout --signal USR1 --kill-after 15 "$limit" "${launch[@]}" "$program" "${@:4}" \
    --backend cuda --precision "$precision" --timeout 60 >"$log" 2>&1 </dev/null
  if ((status == 0)); then
    record "$name" PASS $((SECONDS - start)) ''
  elif ((status == 1)) && is_invalid_by_chance "$folder/$name.h5"; then
    record "$name" WARN $((SECONDS - start)) "the answers were right, but a run was too short or uneven to be valid"
  elif ((SECONDS - start >= limit)); then
    record "$name" FAIL $((SECONDS - start)) "stopped at its limit of $limit s"
  else
    cause=$(sed -nE '/: warning: /d; /^(hpinfer: |FAIL)/{p;q}; /^Why tests are INVALID/{n;p;q}' "$log")
    [[ -n $cause ]] || cause=$(grep -am 1 INVALID "$log" || tail -n 1 "$log")
    record "$name" FAIL $((SECONDS - start)) "status $status: $(tr -s ' ' <<<"${cause:0:300}")"
  fi
}

run_row() { row "${@:1:3}" run --duration "$duration" -o "$folder/$1.h5" "${@:4}"; }

# The bounds are loose: these rows ask whether a path works, and the logs say how fast it is.
batches=(--batch "$batch" --scenario 'offline,server' --load 0.5 --latency-bound 5000 --min-requests 20)
short=(--input-tokens 16 --output-tokens 4 --batch 8)
tokens=(--model "$language_model" "${short[@]}")

# Each kind of row comes once before any comes twice, in case time runs out.
row check 150 "$all_ranks" check
for transport in nccl mpi; do
  run_row "probes-$transport" 120 "$all_ranks" --probe links,collectives --transport $transport
done
for transport in nccl mpi; do
  run_row "images-$transport" 180 "$all_ranks" --model "$image_model" "${batches[@]}" --transport $transport
done
for transport in nccl mpi; do
  ranks_per_node=1 run_row "split-between-nodes-$transport" 120 2 "${tokens[@]}" --tensor-parallel 2 --transport $transport
done
for transport in nccl mpi; do
  ranks_per_node=1 run_row "experts-$transport" 120 2 --model "${mixture:-moe-tiny}" "${short[@]}" --routing balanced \
    --expert-parallel 2 --transport $transport
  ranks_per_node=1 run_row "stages-$transport" 120 2 "${tokens[@]}" --pipeline-parallel 2 --transport $transport
done
run_row images-auto 120 "$all_ranks" --model "$image_model" "${batches[@]}"
for transport in nccl mpi; do
  if ((ranks_per_node > 1)); then
    run_row "split-in-node-$transport" 120 $((ranks_per_node / 2 * 2 * ${#hosts[@]})) "${tokens[@]}" --tensor-parallel 2 \
      --transport $transport
  else
    record "split-in-node-$transport" SKIP 0 "needs two GPUs in a node"
  fi
  run_row "streams-$transport" 120 "$all_ranks" --model delay --service-time 0.1 --payload 150528 --batch 8 --placement clients:1 \
    --scenario single-stream,multi-stream --transport $transport
  run_row "text-$transport" 150 "$all_ranks" --model "$text_model" "${batches[@]}" --transport $transport
done

printf '%s\n' "${table[@]}" "" "$failures of ${#table[@]} rows failed in $SECONDS s, on $all_ranks ranks of ${#hosts[@]} nodes." |
  tee "$folder/table.txt"
archive_anonymously "$folder" "${hosts[@]}"
say "read $folder.tar.gz, and then send it to hpinfer's maintainers; docs/using/contributing-results.md says how"
((failures == 0))
