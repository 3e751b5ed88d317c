/* rosterd's store inside your process, with its cache and its sync with other servers.
 *
 * Every function may be called from any thread, on one store at once. Calls may block for up to five
 * seconds. Arguments stay the caller's, and strings end in NUL. After fork(), if the parent has ever
 * opened a store, every call in the child is ROSTERD_UNAVAILABLE: open after forking, or exec.
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0 */
#ifndef ROSTERD_H
#define ROSTERD_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct rosterd rosterd;

/* The same numbers as the exit status of the rosterd command. */
typedef enum {
    ROSTERD_OK = 0,
    ROSTERD_NO = 1,          /* absent, too few credits, or a login that is refused */
    ROSTERD_INVALID = 2,     /* bad input; nothing was written */
    ROSTERD_UNKNOWN = 74,    /* the write may or may not have been committed */
    ROSTERD_UNAVAILABLE = 75 /* try later; nothing was written. It never means absent. */
} rosterd_result;

/* Why this thread's last failed call failed; ROSTERD_NO is no failure. The library owns the text,
 * which is valid until the thread's next call. */
const char *rosterd_error(void);

/* Opens the store at a URL such as "sqlite:roster.db", or the mounts of a configuration file. If
 * `config` is NULL, it is looked for as the command does. The store need not be reachable yet, and
 * is never created. Pass the result to rosterd_close. */
rosterd_result rosterd_open(const char *url, rosterd **store);
rosterd_result rosterd_open_config(const char *config, rosterd **store);

/* Waits for queued writes, and frees the store. No other call may be using it. NULL is ignored. */
void rosterd_close(rosterd *store);

/* Reads a value, or with rosterd_get_json a value or subtree as JSON. On ROSTERD_OK the caller owns
 * `*value`, which has a NUL after its `*length` bytes, and frees it with free(). Otherwise it is
 * NULL. `length` may be NULL. */
rosterd_result rosterd_get(rosterd *store, const char *path, char **value, size_t *length);
rosterd_result rosterd_get_json(rosterd *store, const char *path, char **value, size_t *length);

/* Writes that return are durable. A last name "-" appends to a list. */
rosterd_result rosterd_set(rosterd *store, const char *path, const void *value, size_t length);
rosterd_result rosterd_del(rosterd *store, const char *path);

/* Changes a counter in a record that exists; or subtracts if it stays at or above 0. `now` gets the
 * new value, and may be NULL. */
rosterd_result rosterd_add(rosterd *store, const char *path, int64_t delta, int64_t *now);
rosterd_result rosterd_take(rosterd *store, const char *path, int64_t amount, int64_t *now);

/* `service` is compared with the user's `services`. `remote` is the client's IP address, or NULL. */
rosterd_result rosterd_login(rosterd *store, const char *user, const char *password, const char *service, const char *remote);

/* A path from `count` names, each escaped, so that a name from a client stays one name. The caller
 * frees it with free(). It is NULL if a name is not valid. */
char *rosterd_path(const char *const *names, size_t count);

#ifdef __cplusplus
}
#endif
#endif
