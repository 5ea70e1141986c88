#!/bin/sh
# Written by halocast place. Runs a program on the cores, GPU and NIC of its rank:
#
#     LAUNCHER ... bind.sh [--local] PROGRAM [ARGUMENT ...]
#
# It looks the global rank up in `slots` beside this script. With --local it takes the launcher's
# rank within the node instead, which is for MPICH_RANK_ORDER.

fail() {
    printf 'bind.sh: %s\n' "$1" >&2
    exit 2
}

# Variables of the program's environment must not change, so the look-up runs in a subshell.
settings() {
    if [ "$1" = --local ]; then
        position=${PALS_LOCALRANKID:-${SLURM_LOCALID:-}}
    else
        # Slurm's comes last: under an mpiexec it numbers the daemons.
        rank=${OMPI_COMM_WORLD_RANK:-${PMI_RANK:-${PMIX_RANK:-${PALS_RANKID:-${SLURM_PROCID:-}}}}}
        case $rank in '' | *[!0-9]*) fail "no launcher has given this process a rank" ;; esac
        size=${OMPI_COMM_WORLD_SIZE:-${PMI_SIZE:-${SLURM_STEP_NUM_TASKS:-@RANKS@}}}
        [ "$size" = @RANKS@ ] || fail "the placement is for @RANKS@ ranks, not $size"
        slot=$(sed -n "$((rank + 1)){p;q;}" "$(dirname -- "$0")/slots")
        case $slot in '' | *[!0-9]*) fail "rank $rank has no slot" ;; esac
        position=$((slot % @PER_NODE@))
    fi
    case $position in
@CASES@
    *) fail "this process is not one of a node's @PER_NODE@ ranks" ;;
    esac

    [ -n "$cpus" ] || cpus=$(hwloc-calc --po --intersect pu "core:$cores" 2>/dev/null)
    taskset -pc "${cpus:-$cores}" $$ >/dev/null 2>&1 ||
        printf 'bind.sh: cannot bind to CPUs %s, so this rank stays where it is\n' "${cpus:-$cores}" >&2

    echo "HALOCAST_CORES=$cores HALOCAST_NIC=$nic"
    if [ -n "$gpu" ]; then
        echo "HALOCAST_GPU=$gpu ZE_FLAT_DEVICE_HIERARCHY=FLAT ZE_AFFINITY_MASK=$gpu"
        # AMD's runtime would apply both its own variable and CUDA's, one after the other.
        if [ -e /dev/kfd ] && [ ! -e /dev/nvidiactl ]; then
            echo "ROCR_VISIBLE_DEVICES=$gpu"
        else
            echo "CUDA_DEVICE_ORDER=PCI_BUS_ID CUDA_VISIBLE_DEVICES=$gpu"
        fi
    fi
    case $device in
    cxi*) echo "FI_CXI_DEVICE_NAME=$device" ;;
    mlx*) echo "UCX_NET_DEVICES=$device:1 NCCL_IB_HCA==$device" ;;
    esac
}

halocast_settings=$(settings "${1:-}") || exit
[ "${1:-}" != --local ] || shift
[ $# -gt 0 ] || fail "name the program to run"
# shellcheck disable=SC2086,SC2163 # Each word is one NAME=value.
export $halocast_settings
exec "$@"
