#!/usr/bin/env bash
# `distsparse fit "$@"` under mpirun, here or on the hosts in the file DISTSPARSE_HOSTS:
#     DISTSPARSE_PROCESSES=4 launch/mpi.sh data.svm --out model.npz
set -euo pipefail
# shellcheck source=launch/common.sh
source "$(dirname "$(readlink -f "$0")")/common.sh"

read_hosts
# Given its full path, Open MPI finds its daemon on the other hosts.
mpirun=$(command -v mpirun) || die 2 "there is no mpirun on the PATH"
read -ra options <<<"${DISTSPARSE_MPIRUN_OPTIONS:-}"
options+=(-n "$total" --host "$(IFS=, && echo "${hosts[*]}")")

# MPICH swallows SIGUSR1 unless the fit has a handler, and on SIGTERM Open MPI leaves no time to save.
stop=TERM
if [[ $("$mpirun" --version 2>&1) == *Open*(\ MPI|RTE)* ]]; then
    stop=USR1
    # It would bind each process to one core. Unbound, they divide a host's cores among themselves.
    [[ ${options[*]} == *-@(bind-to|map-by)* ]] || options+=(--bind-to none)
    for name in $(shared_variables); do options+=(-x "$name"); done
fi

if [[ -z ${DISTSPARSE_HOSTS:-} ]]; then # the ranks then need no ports
    export UCX_TLS=${UCX_TLS:-self,sm} OMPI_MCA_btl=${OMPI_MCA_btl:-^tcp}
fi

# As one word, since mpirun takes a lone colon for the start of another program.
fit=("${distsparse[@]}" --backend mpi "$@")
supervise "$stop" "$mpirun" "${options[@]}" "$BASH" -c "exec ${fit[*]@Q}"
exit "$status"
