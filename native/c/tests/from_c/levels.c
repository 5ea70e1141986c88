/* Run on 3 unbound ranks of one host. */

#undef NDEBUG
#include <assert.h>
#include <halocast.h>
#include <stdio.h>
#include <string.h>

int main(void) {
    MPI_Comm part = MPI_COMM_NULL;
    MPI_Errhandler handler;
    int rank, own, size;
    assert(halocast_split_by_level(MPI_COMM_WORLD, HALOCAST_NODE, &part) == HALOCAST_ERROR_ORDER);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int level = HALOCAST_CACHE; level <= HALOCAST_GROUP; level++) {
        assert(halocast_split_by_level(MPI_COMM_WORLD, level, &part) == HALOCAST_OK);
        MPI_Comm_rank(part, &own);
        MPI_Comm_size(part, &size);
        MPI_Comm_get_errhandler(part, &handler);
        assert(own == rank && size == 3 && handler == MPI_ERRORS_ARE_FATAL);
        MPI_Comm_free(&part);
    }
    assert(halocast_split_by_level(MPI_COMM_WORLD, rank, &part) == HALOCAST_ERROR_ARGUMENT);
    assert(halocast_split_by_level(MPI_COMM_WORLD, HALOCAST_NODE, rank ? &part : NULL) != HALOCAST_OK);
    assert(strstr(halocast_error_message(), "part is null") && part == MPI_COMM_NULL);
    if (rank == 0)
        puts("split");
    return MPI_Finalize();
}
