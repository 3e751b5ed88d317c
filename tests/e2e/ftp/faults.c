/* A library for LD_PRELOAD. While a file called fail-close, fail-sync, fail-sync-folder,
 * fail-chown or fail-thread is in the working folder, that call fails. The file calls fail only in
 * the home of amy, and the sync of a folder only for her folder "faulty". */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#define REAL(function) ((__typeof__(&function))dlsym(RTLD_NEXT, #function))

static bool has_in_path(int fd, const char *part) {
    char link[64], path[4096] = {0};
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    return readlink(link, path, sizeof path - 1) > 0 && strstr(path, part) != NULL;
}

static bool is_read_only(int fd) {
    return (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY;
}

static bool should_fail(const char *trigger, int fd) {
    return access(trigger, F_OK) == 0 && !is_read_only(fd) && has_in_path(fd, "/root/amy/");
}

static int fail_with(int error) {
    errno = error;
    return -1;
}

/* As on NFS with a full disk, the descriptor is closed although the call fails. */
int close(int fd) {
    bool fails = should_fail("fail-close", fd);
    int result = REAL(close)(fd);
    return fails ? fail_with(ENOSPC) : result;
}

int fsync(int fd) {
    if (access("fail-sync-folder", F_OK) == 0 && is_read_only(fd) && has_in_path(fd, "/root/amy/faulty"))
        return fail_with(EIO);
    return should_fail("fail-sync", fd) ? fail_with(EIO) : REAL(fsync)(fd);
}

/* As for a server that is not root, when a file belongs to another user. */
int fchown(int fd, uid_t owner, gid_t group) {
    return should_fail("fail-chown", fd) ? fail_with(EPERM) : REAL(fchown)(fd, owner, group);
}

/* Only the FTP plugin's threads are refused new ones. */
int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*start)(void *),
                   void *argument) {
    char caller[16] = {0};
    prctl(PR_GET_NAME, caller);
    if (strcmp(caller, "ftp") == 0 && access("fail-thread", F_OK) == 0)
        return EAGAIN;
    return REAL(pthread_create)(thread, attributes, start, argument);
}
