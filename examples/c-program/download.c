/* What an FTP daemon does around a download, with rosterd inside its own process.
 *
 *     cc download.c $(pkg-config --cflags --libs rosterd) -o download
 *     echo "$password" | ./download sqlite:roster.db amy 4096 */
#include <inttypes.h>
#include <rosterd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static rosterd_result download(rosterd *store, const char *user, const char *password, int64_t size) {
    rosterd_result result = rosterd_login(store, user, password, "ftp", "127.0.0.1");
    if (result != ROSTERD_OK) return result;

    /* Paths are built from names, so that no user's name can lead to another field. */
    char *fullname = rosterd_path((const char *[]){"users", user, "fullname"}, 3);
    char *credits = rosterd_path((const char *[]){"users", user, "credits", "global"}, 4);
    char *downloads = rosterd_path((const char *[]){"users", user, "downloads"}, 3);
    char *name = NULL;
    int64_t left = 0;

    result = rosterd_get(store, fullname, &name, NULL);
    if (result == ROSTERD_OK || result == ROSTERD_NO) result = rosterd_take(store, credits, size, &left);
    if (result == ROSTERD_OK) result = rosterd_add(store, downloads, 1, NULL);
    if (result == ROSTERD_OK) printf("%s has %" PRId64 " credits left\n", name ? name : user, left);

    free(name);
    free(fullname);
    free(credits);
    free(downloads);
    return result;
}

int main(int argc, char **argv) {
    char password[256];
    if (argc != 4 || !fgets(password, sizeof password, stdin)) {
        fprintf(stderr, "usage: download STORE USER SIZE < password\n");
        return ROSTERD_INVALID;
    }
    password[strcspn(password, "\r\n")] = '\0';

    rosterd *store;
    rosterd_result result = rosterd_open(argv[1], &store);
    if (result == ROSTERD_OK) result = download(store, argv[2], password, strtoll(argv[3], NULL, 10));
    if (result != ROSTERD_OK) fprintf(stderr, "%s\n", result == ROSTERD_NO ? "refused" : rosterd_error());
    rosterd_close(store);
    return (int)result;
}
