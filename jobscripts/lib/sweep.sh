# Scaling sweeps, with one result file for each number of ranks. The caller defines on_ranks RANKS COMMAND...
# shellcheck shell=bash disable=SC2154 # program.sh sets the variables

# default_sizes weak|strong RANKS_PER_NODE ALL_RANKS: doubles within a node, then doubles the nodes.
default_sizes() {
  local size
  if [[ $1 == strong ]]; then
    # Llama 3.1 has 8 key-value heads to deal out.
    for ((size = 1; size <= $3 && size <= 8; size *= 2)); do echo "$size"; done
    return
  fi
  for ((size = 1; size < $2; size *= 2)); do echo "$size"; done
  for ((size = $2; size < $3; size *= 2)); do echo "$size"; done
  echo "$3"
}

# take_option NAME: moves that option from `options` into `value`, and fails if it was not given.
take_option() {
  local index absent=1
  for index in "${!options[@]}"; do
    case ${options[index]:-} in
      "$1") value=${options[index + 1]:-} && unset 'options[index + 1]' ;;
      "$1="*) value=${options[index]#*=} ;;
      *) continue ;;
    esac
    unset 'options[index]'
    absent=0
  done
  return $absent
}

# take_sizes DEFAULT...: moves --sizes from `options` into the array `sizes`.
take_sizes() {
  local value
  sizes=("$@")
  take_option --sizes || return 0
  [[ $value =~ ^[1-9][0-9]{0,6}(,[1-9][0-9]{0,6})*$ ]] ||
    die "--sizes takes numbers of ranks, such as 1,2,4, not '$value'"
  IFS=, read -ra sizes <<<"$value"
}

# sweep weak|strong FOLDER: goes on past a size that fails, and sets `status` to the highest of all.
sweep() {
  local size highest=0 varied value=tensor
  if [[ $1 == strong ]] && take_option --split; then
    [[ $value == @(tensor|expert|pipeline) ]] || die "--split takes tensor, expert or pipeline, not '$value'"
  fi
  mkdir -p -- "$2" || die "cannot make the folder $2"
  for size in "${sizes[@]}"; do
    if [[ $1 == weak ]]; then varied=(--placement "local,spread"); else varied=("--$value-parallel" "$size"); fi
    on_ranks "$size" "$program" run "$deck" "${varied[@]}" --resume -o "$2/$(printf 'ranks-%05d.h5' "$size")" \
      "${options[@]}"
    say "$size rank(s): exit status $status"
    ((status != 4)) || return 0
    highest=$((status > highest ? status : highest))
  done
  status=$highest
}

# sweep_allocation weak|strong [ARGUMENT...]: the whole of a Slurm job.
sweep_allocation() {
  local size
  read_arguments "$1-scaling.toml" "${@:2}"
  # shellcheck disable=SC2046 # numbers
  take_sizes $(default_sizes "$1" "$ranks_per_node" "$all_ranks")
  for size in "${sizes[@]}"; do
    ((size <= all_ranks)) || die "--sizes has $size, but the job has room for $all_ranks ranks"
  done
  output=${output:-$1-scaling-$SLURM_JOB_ID}
  sweep "$1" "$output"
  if ((status == 4)); then say_how_to_resume "$output"; fi
}
