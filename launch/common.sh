# What the launch scripts share. docs/launching.md describes them and their variables.
# shellcheck shell=bash disable=SC2034  # the scripts that source this file use its variables

die() {
    echo "distsparse: $2" >&2
    exit "$1"
}

# A full path, as other hosts do not have this shell's virtual environment active.
python=$(python3 -P -c 'import distsparse, sys; print(sys.executable)' 2>/dev/null) ||
    die 2 "python3 cannot import distsparse: activate the environment that has it"
distsparse=("$python" -P -m distsparse "${DISTSPARSE_COMMAND:-fit}")
processes=${DISTSPARSE_PROCESSES:-1}
[[ $processes =~ ^[1-9][0-9]*$ ]] ||
    die 2 "DISTSPARSE_PROCESSES must be a whole number above 0, not '$processes'"
# A fit gives BLAS one thread a rank; this spares each process a pool of idle ones.
export OPENBLAS_NUM_THREADS=${OPENBLAS_NUM_THREADS:-1}

# Sets `hosts` to the words HOST:PROCESSES, and `total` to the sum of the processes.
read_hosts() {
    hosts=("localhost:$processes") total=$processes
    [[ ${DISTSPARSE_HOSTS:-} ]] || return 0
    [[ -r $DISTSPARSE_HOSTS ]] || die 2 "cannot read the host file $DISTSPARSE_HOSTS"
    local line host count names=() form='^([[:alnum:]][[:alnum:]._-]*)((:| slots=)([1-9][0-9]*))?$'
    local -A counts=()
    while read -r line; do
        [[ $line =~ $form ]] ||
            die 2 "$DISTSPARSE_HOSTS: expected HOST, HOST:N or HOST slots=N, not '$line'"
        host=${BASH_REMATCH[1]} count=${BASH_REMATCH[4]:-$processes}
        [[ ${counts[$host]:-} ]] || names+=("$host")
        counts[$host]=$((${counts[$host]:-0} + count))
    done < <(awk '{ sub(/[#\r].*/, "") } NF { $1 = $1; print }' <"$DISTSPARSE_HOSTS")
    ((${#names[@]})) || die 2 "the host file $DISTSPARSE_HOSTS names no host"
    hosts=() total=0
    for host in "${names[@]}"; do
        hosts+=("$host:${counts[$host]}") total=$((total + ${counts[$host]}))
    done
}

# The names of the variables that a process on another host needs too.
shared_variables() {
    compgen -e | grep -E '^(NUMBA_|DASK_|PYTHONPATH$|LD_LIBRARY_PATH$)|_NUM_THREADS$'
}

# Starts a command in a process group of its own, so that Ctrl-C reaches only this script.
detach() {
    set -m
    "$@" &
    set +m
}

# supervise SIGNAL COMMAND...: runs the command, and sends it SIGNAL when this script is told to stop.
# Sets `status` to one of the fit's own, and `caught` to the last signal that came.
supervise() {
    local stop_signal=$1 child=
    caught=
    trap 'relay USR1' USR1
    trap 'relay TERM' TERM HUP
    trap 'relay INT' INT
    detach "${@:2}" </dev/null
    child=$!
    [[ -z $caught ]] || kill "-$stop_signal" "$child"
    # A trap ends `wait` early.
    while kill -0 "$child" 2>/dev/null; do wait "$child" 2>/dev/null || true; done
    wait "$child" && status=0 || status=$?
    if [[ $status != [023] ]]; then
        [[ $caught == INT ]] && status=130 || status=1
    fi
}

# A second Ctrl-C does not wait for the checkpoint.
relay() {
    if [[ $1$caught == INTINT ]]; then
        kill -KILL -- "-$child" 2>/dev/null || true
    else
        kill "-$stop_signal" "$child" 2>/dev/null || true
    fi
    caught=$1
}
