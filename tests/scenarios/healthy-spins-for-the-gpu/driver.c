/* Waits as the CUDA driver does by default: it spins. */
#include <time.h>

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec / 1e9;
}

void cuStreamSynchronize(double seconds) {
    for (double until = now() + seconds; now() < until;) {}
}
