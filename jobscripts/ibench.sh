#!/usr/bin/env bash
# usage: jobscripts/ibench.sh [DECK] [-o FILE.h5] [options of hpinfer run]
#
# The iBench comparison on this host: ResNet-50 as bare kernels, served between ranks, and served over HTTP by
# examples/resnet_server.py. It starts a rank and a server for each GPU, or two of each without any.
#
# HPINFER_PYTHON names a Python with torch, transformers, flask and waitress; the default is python3.
# With --model FOLDER, the servers get the same weights, and their answers are checked.
# shellcheck source=jobscripts/lib/program.sh
source "$(dirname "$(realpath "$0")")/lib/program.sh"
# shellcheck source=jobscripts/lib/example_servers.sh
source "$home/jobscripts/lib/example_servers.sh"

read_arguments ibench.toml "$@"
output=${output:-$deck_name-$(date -u +%Y%m%dT%H%M%SZ).h5}
gpus=$(nvidia-smi -L 2>/dev/null | grep -c '^GPU ') || gpus=0
if [[ -v CUDA_VISIBLE_DEVICES ]]; then
  IFS=, read -ra visible <<<"$CUDA_VISIBLE_DEVICES"
  gpus=${#visible[@]}
fi
ranks=$((gpus > 0 ? gpus : 2))

choose_server "$gpus"
for ((rank = 0; rank < ranks; ++rank)); do
  device=(--device "cuda:$rank")
  ((gpus > 0)) || device=(--device cpu --threads $((($(nproc) + 1) / 2)))
  start_in_background "${server[@]}" "${device[@]}"
done
wait_for_servers "$ranks"
supervise "$mpiexec" --bind-to none -n "$ranks" "$program" run "$deck" --endpoint "$endpoint" -o "$output" \
  "${options[@]}"
exit "$status"
