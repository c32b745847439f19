#!/usr/bin/env bash
# `distsparse fit "$@"` as a Slurm job that saves before its time limit and requeues itself:
#     sbatch --nodes 4 --cpus-per-task 32 --time 8:00:00 launch/slurm.sh data.svm --out model.npz
#SBATCH --job-name=distsparse
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail
: "${SLURM_JOB_ID:?submit this script with sbatch}"

# The last task of an array has the ID of the whole array.
job=${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}
# Slurm runs a copy of this file. Some versions list the arguments after the original's path.
original=$(squeue --noheader --jobs "$job" --format %o)
scripts=${DISTSPARSE_SCRIPTS:-$(dirname "$(readlink -f "${original%%.sh *}")")}
# shellcheck source=launch/common.sh
source "$scripts/common.sh"

case ${DISTSPARSE_BACKEND:-mpi} in
dask) launch=("$scripts/dask.sh") ;;
mpi)
    # An MPI in the Python environment is not the one that the site's default is for.
    if [[ -e ${python%/*}/mpichversion ]]; then
        export SLURM_MPI_TYPE=${SLURM_MPI_TYPE:-pmi2}
        # MPICH hangs on handing Slurm's PMI the long addresses of its other network layer, UCX.
        export MPIR_CVAR_CH4_NETMOD=${MPIR_CVAR_CH4_NETMOD:-ofi}
    elif [[ -e ${python%/*}/ompi_info ]]; then
        export SLURM_MPI_TYPE=${SLURM_MPI_TYPE:-pmix}
    fi
    launch=(srun --kill-on-bad-exit --export=ALL)
    # Slurm 22.05 does not hand this on by itself.
    [[ -z ${SLURM_CPUS_PER_TASK:-} ]] || launch+=(--cpus-per-task="$SLURM_CPUS_PER_TASK")
    # srun returns the highest status, so a rank that it kills must not outbid the fit's 2 or 3.
    export -f supervise relay detach
    # shellcheck disable=SC2016  # each task expands it
    launch+=(bash -c 'supervise TERM "$@"; exit "$status"' task "${distsparse[@]}" --backend mpi)
    ;;
*) die 2 "DISTSPARSE_BACKEND must be mpi or dask, not '$DISTSPARSE_BACKEND'" ;;
esac

# A --checkpoint among the arguments comes later, and so wins.
checkpoint=$PWD/distsparse-$job.checkpoint
[[ ${distsparse[-1]} != fit ]] || launch+=(--checkpoint "$checkpoint")
supervise USR1 "${launch[@]}" "$@"

if ((status == 0)); then
    rm -rf "$checkpoint"
elif [[ $status == 1 && $caught == USR1 ]]; then
    # A fit that cannot even load its data in time would come back for ever.
    ((${SLURM_RESTART_COUNT:-0} < ${DISTSPARSE_REQUEUES:-20})) ||
        die 1 "not requeued again: raise --time or DISTSPARSE_REQUEUES"
    echo "distsparse: requeuing job $job" >&2
    scontrol requeue "$job"
fi
exit "$status"
