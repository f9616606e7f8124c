/* Collectives between the processes of one host, through a shared mapping. */
#include <stdatomic.h>
#include <string.h>

enum { MAX_RANKS = 4, MAX_COUNT = 16384 };

struct comm {
    atomic_long arrived;
    float slots[MAX_RANKS][MAX_COUNT];
};

long cclCommSize(void) { return sizeof(struct comm); }

void cclBarrier(struct comm *comm, int world) {
    long target = (atomic_fetch_add(&comm->arrived, 1) / world + 1) * world;
    while (atomic_load(&comm->arrived) < target) {
    }
}

int cclAllReduce(struct comm *comm, int rank, int world, float *values, int count) {
    if (count > MAX_COUNT || world > MAX_RANKS)
        return -1;
    memcpy(comm->slots[rank], values, count * sizeof(float));
    cclBarrier(comm, world);
    for (int i = 0; i < count; i++) {
        values[i] = 0;
        for (int peer = 0; peer < world; peer++)
            values[i] += comm->slots[peer][i];
    }
    cclBarrier(comm, world);
    return 0;
}
