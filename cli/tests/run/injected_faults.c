/* Preloaded into the ranks, this gives several MPI calls a fault each. */

#include <mpi.h>
#include <signal.h>
#include <unistd.h>

static long size_of(int count, MPI_Datatype type) {
    int size;
    PMPI_Type_size(type, &size);
    return (long)count * size;
}

static int is_last(MPI_Comm ranks) {
    int rank, size;
    PMPI_Comm_rank(ranks, &rank);
    PMPI_Comm_size(ranks, &size);
    return rank == size - 1;
}

/* It never returns. */
int MPI_Win_fence(int promises, MPI_Win window) {
    signal(SIGTERM, SIG_IGN);
    for (;;)
        pause();
}

/* It crashes in one range, and above that gets one byte wrong in a narrow one. */
int MPI_Bcast(void *data, int count, MPI_Datatype type, int root, MPI_Comm ranks) {
    long bytes = size_of(count, type);
    if (is_last(ranks) && bytes >= 777 && bytes < 1500)
        raise(SIGKILL);
    int code = PMPI_Bcast(data, count, type, root, ranks);
    if (is_last(ranks) && bytes >= 41003 && bytes < 47000)
        ((char *)data)[bytes / 2] ^= 1;
    return code;
}

/* Every seventh of its larger results is wrong, unless a variable is set. */
int MPI_Scan(const void *from, void *to, int count, MPI_Datatype type, MPI_Op op, MPI_Comm ranks) {
    extern char *getenv(const char *);
    static int calls;
    int code = PMPI_Scan(from, to, count, type, op, ranks);
    if (size_of(count, type) >= 300 && ++calls % 7 == 0 && !getenv("SCAN_CURE"))
        *(char *)to ^= 1;
    return code;
}
