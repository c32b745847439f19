#!/usr/bin/env bash
# `distsparse fit "$@"` on a Dask cluster that lasts as long as the fit. Its workers run on the
# hosts in the file DISTSPARSE_HOSTS, or else on the nodes of this Slurm job, or else here:
#     DISTSPARSE_HOSTS=hosts.txt launch/dask.sh data.svm --out model.npz
# shellcheck disable=SC2317  # it takes functions that are called by name for unreachable
set -euo pipefail
# shellcheck source=launch/common.sh
source "$(dirname "$(readlink -f "$0")")/common.sh"

# Whoever reaches a scheduler can run code on it, so it asks for a certificate. Dask takes one as
# text, which needs no shared folder and leaves no key behind.
require_tls() {
    export DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True
    "$python" -P -c 'import distributed; raise SystemExit(not distributed.Security().tls_ca_file)' &&
        return
    local pem name
    pem=$(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 365 \
        -subj /CN=distsparse -keyout - 2>>"$log") || fail "openssl made no certificate"
    for name in CA_FILE {SCHEDULER,WORKER,CLIENT}__CERT; do
        export "DASK_DISTRIBUTED__COMM__TLS__$name=$pem"
    done
}

serve() {
    exec "$python" -P -m dask "$@" --no-dashboard --dashboard-address 127.0.0.1:0
}

# Dask's own division of a host overlooks a Slurm job's memory limit.
serve_workers() {
    local share
    share=$("$python" -P -c "from distsparse.backends.machine import memory_limit, usable_cores
print(max(1, usable_cores() // $1), memory_limit() // $1)") || exit
    serve worker --nworkers "$1" --nthreads "${share% *}" --memory-limit "${share#* }" "${@:2}"
}

count_workers() {
    exec "$python" -P -c 'import distributed, sys
distributed.Client(sys.argv[1]).wait_for_workers(int(sys.argv[2]))
open(sys.argv[3], "x")' "$@"
}

# Has the bash that "${shell[@]}" starts run "$@" until `grace` seconds after its input closes, as
# it does however this script ends. There no login shell reinterprets a word, nor `ps` shows the key.
start() {
    local names
    mapfile -t names < <(shared_variables)
    detach "${shell[@]}" &>>"$log" 3>&- < <(
        exec 3>&-
        declare -p python "${names[@]}"
        declare -f "$1" serve
        echo "cd ${PWD@Q} || exit; { cat; sleep $grace; kill \$\$; } <&0 &>/dev/null & ${*@Q}"
        cat <&4
    )
    servers+=($!)
}

await() {
    until "$@"; do
        for server in "${servers[@]}"; do
            kill -0 "$server" 2>/dev/null || "$@" || fail "the Dask cluster did not start"
        done
        ((SECONDS < patience)) || fail "the Dask cluster did not start within $patience s"
        sleep 0.1
    done
}

fail() {
    tail -n 20 "$log" >&2
    die 1 "$1"
}

stop() {
    trap '' INT TERM HUP USR1
    exec 3>&-
    for server in "${servers[@]:1}"; do wait "$server" 2>/dev/null || true; done
    [[ -z ${servers[0]:-} ]] || kill -- "-${servers[0]}" 2>/dev/null || true
    wait 2>/dev/null
    rm -rf "$folder"
}

read_hosts
patience=${DISTSPARSE_START_SECONDS:-120}
folder=$(mktemp -d) log=$folder/log servers=()
trap stop EXIT
trap 'exit 1' TERM HUP USR1
trap 'exit 130' INT
mkfifo "$folder/lifeline"
# shellcheck disable=SC2094  # the servers read what this script holds open
exec 3<>"$folder/lifeline" 4<"$folder/lifeline"

protocol=tcp
[[ ${DISTSPARSE_TLS:-} == off ]] || { require_tls; protocol=tls; }
everywhere=(--protocol "$protocol") here=()
if [[ ${DISTSPARSE_INTERFACE:-} ]]; then
    everywhere+=(--interface "$DISTSPARSE_INTERFACE")
elif [[ ${DISTSPARSE_HOSTS:-} || ${SLURM_JOB_NUM_NODES:-1} != 1 ]]; then
    here=(--host "$HOSTNAME")
else
    everywhere+=(--host 127.0.0.1)
fi

# The scheduler goes last, as workers that lose it while they close are slow to end.
shell=(bash) grace=15
start serve scheduler --port 0 --scheduler-file "$folder/address" "${everywhere[@]}" "${here[@]}"
await grep -qs '"workers"' "$folder/address"
address=$(sed -n 's/.*"address": "\(.*\)".*/\1/p' "$folder/address")

joining=("$address" "${everywhere[@]}" --death-timeout "$patience") grace=0
ssh=(ssh -T -o BatchMode=yes -o ConnectTimeout=30 -o ServerAliveInterval=15)
for host in "${hosts[@]}"; do
    if [[ ${DISTSPARSE_HOSTS:-} ]]; then
        shell=("${ssh[@]}" "${host%:*}" bash)
    elif [[ ${SLURM_JOB_NUM_NODES:-} ]]; then
        # One task with all of the job's cores on each node. One that dies spares the others.
        shell=(env -u SLURM_CPUS_PER_TASK srun --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1
            --export=ALL --overlap --whole --cpu-bind=none --mpi=none
            --kill-on-bad-exit=0 --wait=0 bash)
        total=$((SLURM_JOB_NUM_NODES * processes))
    fi
    start serve_workers "${host#*:}" "${joining[@]}"
done

# A fit uses the workers that are there when it starts.
shell=(bash)
start count_workers "$address" "$total" "$folder/ready"
await test -e "$folder/ready"

supervise TERM "${distsparse[@]}" --backend dask --scheduler "$address" "$@"
[[ $status != 1 || $caught ]] || grep -E 'WARNING|ERROR' "$log" | tail -n 20 >&2 || true
exit "$status"
