/* calls URL get|tree|set|add|take PATH COUNT: prints the nanoseconds that one call of the C API takes. */
#include <assert.h>
#include <rosterd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static rosterd_result call(rosterd *store, const char *what, const char *path) {
    if (what[0] == 'g' || !strcmp(what, "tree")) {
        char *value = NULL;
        rosterd_result result = (what[0] == 'g' ? rosterd_get : rosterd_get_json)(store, path, &value, NULL);
        free(value);
        return result;
    }
    if (!strcmp(what, "set")) {
        char value[16];
        return rosterd_set(store, path, value, (size_t)sprintf(value, "%d", rand()));
    }
    return (strcmp(what, "add") ? rosterd_take : rosterd_add)(store, path, 1, NULL);
}

int main(int argc, char **argv) {
    rosterd *store;
    struct timespec began, ended;
    assert(argc == 5 && rosterd_open(argv[1], &store) == ROSTERD_OK);
    long count = atol(argv[4]);
    assert(call(store, argv[2], argv[3]) == ROSTERD_OK);
    clock_gettime(CLOCK_MONOTONIC, &began);
    for (long done = 0; done < count; done++) {
        assert(call(store, argv[2], argv[3]) == ROSTERD_OK);
    }
    clock_gettime(CLOCK_MONOTONIC, &ended);
    printf("%ld\n", ((ended.tv_sec - began.tv_sec) * 1000000000 + ended.tv_nsec - began.tv_nsec) / count);
    rosterd_close(store);
}
