/* What halocast.h promises of particles, on three ranks: on the host, then on the stand-in for CUDA. */

#include <halocast.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

int cuInit(unsigned), cuCtxSetCurrent(long), cuMemAlloc_v2(void **, size_t), cuStreamSynchronize(void *);
int cuMemcpyHtoDAsync_v2(void *, const void *, size_t, void *), cuMemcpyDtoHAsync_v2(void *, const void *, size_t, void *);

#define REQUIRE(condition) require(condition, __LINE__)

static int rank;

static void require(int holds, int line) {
    if (holds) return;
    fprintf(stderr, "line %d fails on rank %d: %s\n", line, rank, halocast_error_message());
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static int says(const char *words) { return strstr(halocast_error_message(), words) != NULL; }

static struct { float x[8], y[8]; short id[8]; } host;

static void copy(char *place, int back) {
    if (place == (char *)&host) return;
    if (back) cuMemcpyDtoHAsync_v2(&host, place, sizeof host, NULL);
    else cuMemcpyHtoDAsync_v2(place, &host, sizeof host, NULL);
    cuStreamSynchronize(NULL);
}

static void keeps_its_contract(int buffers, char *place) {
    const int64_t items[] = {4, 4, 2};
    halocast_format format = {HALOCAST_F32, 3, items, {0, 1, 0}, {0, 0, 0}};
    halocast_box box = {2, {1, 0, 0}, {rank, 0, 0}, {rank + 1, 1, 0}, {0, 0, 0}};
    halocast_migration_options options = {HALOCAST_DISCOVER_NBX, HALOCAST_BY_AXIS, HALOCAST_ALLTOALLV, buffers, 2, NULL};
    halocast_migration *migration;
    const int here = rank == 1 ? HALOCAST_ERROR_ARGUMENT : HALOCAST_ERROR_ELSEWHERE;
    REQUIRE(halocast_migration_setup(MPI_COMM_WORLD, rank == 1 ? NULL : &box, &format, &options, &migration) == here);
    format.coordinate_offset[1] = rank == 1;
    REQUIRE(halocast_migration_setup(MPI_COMM_WORLD, &box, &format, &options, &migration) == here);
    REQUIRE(says("coordinate y") && !migration);
    format.coordinate_offset[1] = 0;
    REQUIRE(halocast_migration_setup(MPI_COMM_WORLD, &box, &format, &options, &migration) == HALOCAST_OK);

    /* All particles belong to rank 2, one period away. */
    void *arrays[] = {place, place + 32, place + 64};
    void *with_null[] = {place, NULL, place + 64}, *overlapping[] = {place, place + 4, place + 64};
    int64_t count = 2, too_many = 3, needed = 0;
    for (int index = 0; index < 2; index++) host.x[index] = -0.5, host.y[index] = 1, host.id[index] = 1 << (2 * rank + index);
    if (rank == 1) host.y[1] = NAN;
    copy(place, 0);
    REQUIRE(halocast_migrate(migration, arrays, &count, 2, NULL) == here && says("particle 1 has y = NaN"));
    host.y[1] = 1;
    copy(place, 0);
    REQUIRE(halocast_migrate(migration, rank == 1 ? with_null : arrays, &count, 2, NULL) == here && says("null"));
    REQUIRE(halocast_migrate(migration, rank == 1 ? overlapping : arrays, &count, 2, NULL) == here && says("overlap"));
    REQUIRE(halocast_migrate(migration, arrays, rank == 1 ? &too_many : &count, 2, NULL) == here && says("*count is 3"));
    REQUIRE(halocast_migration_finish(migration, arrays, &count, 8) == HALOCAST_ERROR_ORDER && count == 2);

    REQUIRE(halocast_migrate(migration, arrays, &count, 2, &needed) == (rank == 2 ? HALOCAST_NEEDS_ROOM : HALOCAST_OK));
    REQUIRE(rank == 2 ? count == 2 && needed == 6 : count == 0);
    REQUIRE(halocast_migrate(migration, arrays, &count, 8, NULL) == (rank == 2 ? HALOCAST_ERROR_ORDER : HALOCAST_ERROR_ELSEWHERE));
    if (rank == 2) {
        REQUIRE(halocast_migration_finish(migration, arrays, &count, 5) == HALOCAST_NEEDS_ROOM && count == 2);
        REQUIRE(halocast_migration_finish(migration, arrays, &count, 6) == HALOCAST_OK && count == 6);
    }

    box.upper[0] += 0.5;
    REQUIRE(halocast_migration_set_box(migration, &box) == HALOCAST_ERROR_ARGUMENT && says("overlap"));
    box.lower[0] = 2 - rank, box.upper[0] = 3 - rank;
    REQUIRE(halocast_migration_set_box(migration, &box) == HALOCAST_OK);
    REQUIRE(halocast_migrate(migration, arrays, &count, 8, NULL) == HALOCAST_OK && count == (rank == 0 ? 6 : 0));
    copy(place, 1);
    int seen = 0;
    for (int index = 0; index < count; index++) REQUIRE(host.x[index] == 2.5 && host.y[index] == 1), seen |= host.id[index];
    REQUIRE(seen == (rank == 0 ? 63 : 0));
    REQUIRE(halocast_migration_free(&migration) == HALOCAST_OK && !migration);
}

int main(int argc, char **argv) {
    void *device = NULL;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    keeps_its_contract(HALOCAST_HOST, (char *)&host);
    REQUIRE(!cuInit(0) && !cuCtxSetCurrent(1) && !cuMemAlloc_v2(&device, sizeof host));
    keeps_its_contract(HALOCAST_STAGED, device);
    if (rank == 0) puts("kept");
    return MPI_Finalize();
}
