/* Preloaded into the tests' ranks. MPICH spins on UCX, so where ranks outnumber the CPUs every message
   waits for a time slice. Open MPI has a setting for this. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <sched.h>

unsigned ucp_worker_progress(void *worker) {
    static unsigned (*progress)(void *);
    if (!progress)
        progress = dlsym(RTLD_NEXT, "ucp_worker_progress");
    unsigned events = progress(worker);
    if (!events)
        sched_yield();
    return events;
}
