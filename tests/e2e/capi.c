/* The C API's contract, on a store in which /users/amy exists. */
#include <assert.h>
#include <pthread.h>
#include <rosterd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static rosterd *store;

static void *count(void *unused) {
    for (int i = 0; i < 50; i++) assert(rosterd_add(store, "/users/amy/n", 1, NULL) == ROSTERD_OK);
    return unused;
}

int main(void) {
    char *value;
    size_t length;
    int64_t now;
    assert(rosterd_open("nonsense", &store) == ROSTERD_INVALID && !store);
    assert(rosterd_open("sqlite:missing.db", &store) == ROSTERD_OK);
    assert(rosterd_get(store, "/users/amy/n", &value, NULL) == ROSTERD_UNAVAILABLE && !value);
    assert(strstr(rosterd_error(), "missing.db"));
    rosterd_close(store);

    assert(rosterd_open("sqlite:roster.db", &store) == ROSTERD_OK);
    assert(rosterd_get(store, "/users/amy/n", &value, NULL) == ROSTERD_NO);
    assert(rosterd_get(store, NULL, &value, NULL) == ROSTERD_INVALID);
    assert(rosterd_set(store, "/users/amy/raw", "\xff\0x", 3) == ROSTERD_OK);
    assert(rosterd_get(store, "/users/amy/raw", &value, &length) == ROSTERD_OK && length == 3 && !memcmp(value, "\xff\0x", 4));
    free(value);
    assert(rosterd_del(store, "/users/amy/raw") == ROSTERD_OK && rosterd_del(store, "/users/amy/raw") == ROSTERD_NO);

    pthread_t threads[8];
    for (int i = 0; i < 8; i++) assert(!pthread_create(&threads[i], NULL, count, NULL));
    for (int i = 0; i < 8; i++) assert(!pthread_join(threads[i], NULL));
    assert(rosterd_take(store, "/users/amy/n", 401, &now) == ROSTERD_NO);
    assert(rosterd_add(store, "/users/amy/n", (1LL << 53) - 399, &now) == ROSTERD_OK && now == (1LL << 53) + 1);
    assert(rosterd_add(store, "/users/amy/n", INT64_MAX, &now) == ROSTERD_INVALID);
    assert(rosterd_get_json(store, "/users/amy/n", &value, NULL) == ROSTERD_OK && !strcmp(value, "\"9007199254740993\""));
    free(value);

    int status;
    if (fork() == 0) {
        rosterd_result result = rosterd_get(store, "/users/amy/n", &value, NULL);
        rosterd_close(store);
        _exit(result);
    }
    assert(wait(&status) > 0 && WEXITSTATUS(status) == ROSTERD_UNAVAILABLE);
    assert(rosterd_set(store, "/users/amy/n", "0", 1) == ROSTERD_OK);
    rosterd_close(store);
    return 0;
}
