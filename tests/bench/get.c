/* Prints the nanoseconds that a cached get takes through the C API. */
#include <assert.h>
#include <rosterd.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

int main(int argc, char **argv) {
    enum { CALLS = 1000000 };
    rosterd *store;
    struct timespec began, ended;
    assert(argc == 3 && rosterd_open(argv[1], &store) == ROSTERD_OK);
    clock_gettime(CLOCK_MONOTONIC, &began);
    for (int call = 0; call < CALLS; call++) {
        char *value;
        assert(rosterd_get(store, argv[2], &value, NULL) == ROSTERD_OK);
        free(value);
    }
    clock_gettime(CLOCK_MONOTONIC, &ended);
    printf("%ld\n", ((ended.tv_sec - began.tv_sec) * 1000000000 + ended.tv_nsec - began.tv_nsec) / CALLS);
    rosterd_close(store);
}
