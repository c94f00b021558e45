# What all job scripts share: finding hpinfer, reading the arguments, and passing on signals and the status.
# shellcheck shell=bash
set -euo pipefail

# The folder that holds jobscripts/ and inputs/: a checkout, a bundle, or share/hpinfer of an install.
home=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)

say() { printf 'hpinfer job: %s\n' "$*" >&2; }

die() {
  say "$*"
  exit 2
}

# The comment that heads a script is its help.
usage() {
  sed -En '2,${/^(# shellcheck|#+SBATCH)/q;s/^# ?//p}' "$0"
  exit 0
}

# Sets `program`, and `mpiexec` to that of the MPI which it was built with.
find_program() {
  program=$home/build/hpinfer mpiexec=mpiexec
  if [[ -e $home/jobscripts/lib/installed.sh ]]; then
    # shellcheck source=/dev/null
    source "$home/jobscripts/lib/installed.sh"
  elif [[ -e $home/build/CMakeCache.txt ]]; then
    mpiexec=$(sed -n 's/^MPIEXEC_EXECUTABLE:[A-Z]*=//p' "$home/build/CMakeCache.txt")
  fi
  program=${HPINFER:-$program} mpiexec=${HPINFER_MPIEXEC:-$mpiexec}
  type -P "$program" >/dev/null || die "there is no program $program; run scripts/setup, or set HPINFER"
}

# read_arguments DEFAULT_DECK [DECK] [-o OUTPUT] [OPTION...]
# Sets `deck`, its bare name `deck_name`, `output` (empty if not given) and the array `options`.
# shellcheck disable=SC2034
read_arguments() {
  deck=$home/inputs/$1 output='' options=()
  shift
  if [[ ${1:--} != -* ]]; then
    deck=$1
    if [[ ! -e $deck && -e $home/inputs/$deck ]]; then deck=$home/inputs/$deck; fi
    shift
  fi
  [[ -f $deck ]] || die "there is no deck $deck"
  deck_name=$(basename "$deck" .toml)
  while (($#)); do
    case $1 in
      -o | --output)
        (($# > 1)) || die "$1 needs a name after it"
        output=$2
        shift
        ;;
      --output=*) output=${1#*=} ;;
      *) options+=("$1") ;;
    esac
    shift
  done
}

# srun and mpirun pass SIGUSR1 on to the ranks, whereas they answer SIGTERM by killing them.
stopping=false launcher_pid=''
stop_launcher() {
  stopping=true interrupted=true
  [[ -z $launcher_pid ]] || kill -USR1 "$launcher_pid" 2>/dev/null || true
}
trap stop_launcher USR1 TERM INT

# supervise COMMAND...: sets `status`. The command runs in the background, or traps would wait for its end.
# shellcheck disable=SC2034
supervise() {
  status=4 interrupted=true
  ! $stopping || return 0
  "$@" &
  launcher_pid=$!
  while $interrupted; do
    status=0 interrupted=false
    wait "$launcher_pid" || status=$?
  done
  launcher_pid=''
}

if [[ ${1:-} == @(-h|--help) ]]; then usage; fi
find_program
