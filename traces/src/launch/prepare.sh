#!/bin/sh
# Written by halocast place. Run it inside a job of @NODES@ nodes:
#
#     files=$(prepare.sh [NODE_FILE])
#
# It writes a rankfile, a Slurm host file and a Hydra machine file for the job's hosts into a new
# folder beside this script, and prints that folder's name. Jobs can therefore share the placement.

fail() {
    printf 'prepare.sh: %s\n' "$1" >&2
    exit 2
}

here=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd) || exit
list=${SLURM_JOB_NODELIST:-${SLURM_NODELIST:-}}
if [ $# -gt 0 ]; then
    hosts=$(cat -- "$1") || exit
elif [ -n "$list" ]; then
    hosts=$(scontrol show hostnames "$list") || exit
elif [ -n "${PBS_NODEFILE:-}" ]; then
    hosts=$(cat -- "$PBS_NODEFILE") || exit
else
    fail "run this inside a Slurm or PBS job, or give it a node file"
fi

files=$(mktemp -d "$here/job-XXXXXX") || exit
chmod "$(umask -S)" "$files"
printf '%s\n' "$hosts" | (
    cd -- "$files" && LC_ALL=C awk -v nodes=@NODES@ -v per_node=@PER_NODE@ -v core_lists='@CORES@' '
        function fail(message) {
            print "prepare.sh: " message | "cat >&2"
            failed = 1
            exit 2
        }
        {
            sub(/[#:\r].*/, "")
            if (NF == 0 || $1 in seen) next
            if ($1 !~ /^[A-Za-z0-9._][A-Za-z0-9._-]*$/) fail("line " NR " is not a host name")
            seen[$1]
            host[count++] = $1
        }
        END {
            if (failed) exit 2
            if (count < nodes) fail("the placement needs " nodes " nodes, but the job has " count + 0)
            split(core_lists, cores, " ")
            for (rank = 0; (getline slot < "../slots") > 0; rank++) {
                name = host[int(slot / per_node)]
                print "rank " rank "=" name " slot=" cores[slot % per_node + 1] > "rankfile"
                print name > "hostfile"
                print name > "machinefile"
            }
            if (rank != @RANKS@) fail("the file `slots` beside this script must have @RANKS@ lines")
        }'
) || {
    rm -r -- "$files"
    exit 2
}
printf '%s\n' "$files"
