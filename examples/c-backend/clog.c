/* clog:FILE, a rosterd backend in plain C. The store is a log that each call reads whole, which is
 * simple and slow. Names and JSON have no tab or line feed, so a line is
 *
 *     + collection name json     a put
 *     - collection name          a delete
 *     = tag                      the end of a commit; what follows the last one is ignored
 *
 * Build: cc -shared -fPIC -I core/abi/include examples/c-backend/clog.c -o librosterd_clog.so */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <unistd.h>

#include "rosterd_plugin.h"

typedef struct { char kind; rosterd_cursor cursor; rosterd_record record; } line;

/* The file under its lock, as far as it is committed. */
typedef struct { FILE *file; char *text; line *lines; size_t count; off_t end; rosterd_cursor cursor; } state;

static rosterd_bytes text(const char *string) { return (rosterd_bytes){string, strlen(string)}; }

static int compare(rosterd_bytes a, rosterd_bytes b) {
    int order = a.len && b.len ? memcmp(a.data, b.data, a.len < b.len ? a.len : b.len) : 0;
    return order ? order : (a.len > b.len) - (a.len < b.len);
}

static int compare_keys(const void *key, const void *other) {
    const rosterd_key *a = key, *b = &((const line *)other)->record.key;
    int order = compare(a->collection, b->collection);
    return order ? order : compare(a->name, b->name);
}

/* By key, and then by place in the file. */
static int compare_lines(const void *a, const void *b) {
    const rosterd_key *first = &((const line *)a)->record.key, *second = &((const line *)b)->record.key;
    int order = compare_keys(first, b);
    return order ? order : (first->name.data > second->name.data) - (first->name.data < second->name.data);
}

/* Unlocks and frees. A status that is a failure is reported with the text of errno. */
static rosterd_status finish(state *s, rosterd_call call, rosterd_status status) {
    if (status == ROSTERD_STATUS_UNAVAILABLE || status == ROSTERD_STATUS_UNKNOWN)
        call.error.put(call.error.context, text(strerror(errno)));
    if (s->file) fclose(s->file);
    free(s->text);
    free(s->lines);
    return status;
}

static bool load(state *s, const char *path, rosterd_call call) {
    if (!(s->file = fopen(path, "r+e"))) return false;
    for (uint64_t waited = 0; flock(fileno(s->file), LOCK_EX | LOCK_NB); waited++)
        if (errno != EWOULDBLOCK || waited >= call.timeout_ms || usleep(1000)) return false;
    size_t capacity = 0, lines = 1, count = 0;
    ssize_t size = getdelim(&s->text, &capacity, '\0', s->file);
    if (size < 0 && !feof(s->file)) return false;
    if (size <= 0) return true;
    for (char *at = s->text; (at = strchr(at, '\n')); at++) lines++;
    if (!(s->lines = calloc(lines, sizeof *s->lines))) return false;
    for (char *rest = s->text, *at; at = strsep(&rest, "\n"), rest;) {
        line *l = &s->lines[count++];
        l->kind = *strsep(&at, "\t");
        rosterd_bytes *fields[] = {&l->record.key.collection, &l->record.key.name, &l->record.json};
        for (int field = 0; field < 3; field++) *fields[field] = text(at ? strsep(&at, "\t") : "");
        l->cursor.revision = s->cursor.revision + 1;
        if (l->kind != '=') continue;
        l->cursor.tag = strtoull(fields[0]->data, NULL, 10);
        s->cursor = l->cursor, s->count = count, s->end = rest - s->text;
    }
    return true;
}

/* Leaves one line for each record that exists, in key order. */
static bool load_records(state *s, const char *path, rosterd_call call) {
    if (!load(s, path, call)) return false;
    if (s->count) qsort(s->lines, s->count, sizeof *s->lines, compare_lines);
    size_t kept = 0;
    for (size_t i = 0; i < s->count; i++)
        if (s->lines[i].kind == '+' && (i + 1 == s->count || compare_keys(&s->lines[i].record.key, &s->lines[i + 1])))
            s->lines[kept++] = s->lines[i];
    s->count = kept;
    return true;
}

static rosterd_bytes find(const state *s, const rosterd_key *key) {
    const line *found = s->count ? bsearch(key, s->lines, s->count, sizeof *s->lines, compare_keys) : NULL;
    return found ? found->record.json : text("");
}

static rosterd_status commit(state *s, rosterd_edits edits) {
    uint64_t tag;
    if (getrandom(&tag, sizeof tag, 0) < 0 || ftruncate(fileno(s->file), s->end) || fseeko(s->file, s->end, SEEK_SET))
        return ROSTERD_STATUS_UNAVAILABLE;
#define FIELD(bytes) (int)(bytes).len, (bytes).data
    for (const rosterd_key *k = edits.deletes.data; k != edits.deletes.data + edits.deletes.len; k++)
        fprintf(s->file, "-\t%.*s\t%.*s\n", FIELD(k->collection), FIELD(k->name));
    for (const rosterd_record *r = edits.puts.data; r != edits.puts.data + edits.puts.len; r++)
        fprintf(s->file, "+\t%.*s\t%.*s\t%.*s\n", FIELD(r->key.collection), FIELD(r->key.name), FIELD(r->json));
    /* The edits must be on the disk before the line that commits them. */
    if (fflush(s->file) || ferror(s->file) || fsync(fileno(s->file))) return ROSTERD_STATUS_UNAVAILABLE;
    s->cursor = (rosterd_cursor){s->cursor.revision + 1, tag};
    fprintf(s->file, "=\t%" PRIu64 "\n", tag);
    return fflush(s->file) || fsync(fileno(s->file)) ? ROSTERD_STATUS_UNKNOWN : ROSTERD_STATUS_OK;
}

static rosterd_status open_store(rosterd_call call, const rosterd_open_options *options, void **store) {
    const char *name = (const char *)memchr(options->url.data, ':', options->url.len) + 1;
    rosterd_bytes file = {name, (size_t)(options->url.data + options->url.len - name)};
    rosterd_bytes folder = file.len && *name == '/' ? text("") : options->folder.len ? options->folder : text(".");
    state s = {0};
    char *path;
    if (asprintf(&path, "%.*s/%.*s", FIELD(folder), FIELD(file)) < 0) return finish(&s, call, ROSTERD_STATUS_UNAVAILABLE);
    int created = options->create ? open(path, O_CREAT | O_CLOEXEC, 0600) : -1;
    if (created >= 0) close(created);
    rosterd_status status = ROSTERD_STATUS_OK;
    if (!load(&s, path, call)) status = errno == ENOENT && !options->create ? ROSTERD_STATUS_ABSENT : ROSTERD_STATUS_UNAVAILABLE;
    else if (!s.count) status = options->create ? commit(&s, (rosterd_edits){0}) : ROSTERD_STATUS_ABSENT;
    if (finish(&s, call, status) == ROSTERD_STATUS_OK) *store = path;
    else free(path);
    return status;
}

static rosterd_status get(void *store, rosterd_call call, rosterd_keys keys, rosterd_bytes_sink out, rosterd_cursor *at) {
    state s = {0};
    if (!load_records(&s, store, call)) return finish(&s, call, ROSTERD_STATUS_UNAVAILABLE);
    for (size_t i = 0; i < keys.len; i++) out.put(out.context, find(&s, &keys.data[i]));
    *at = s.cursor;
    return finish(&s, call, ROSTERD_STATUS_OK);
}

static rosterd_status collections(void *store, rosterd_call call, rosterd_bytes_sink out) {
    state s = {0};
    if (!load_records(&s, store, call)) return finish(&s, call, ROSTERD_STATUS_UNAVAILABLE);
    for (size_t i = 0; i < s.count; i++)
        if (!i || compare(s.lines[i].record.key.collection, s.lines[i - 1].record.key.collection))
            out.put(out.context, s.lines[i].record.key.collection);
    return finish(&s, call, ROSTERD_STATUS_OK);
}

static rosterd_status scan(void *store, rosterd_call call, rosterd_key after, size_t limit, rosterd_record_sink out) {
    state s = {0};
    if (!load_records(&s, store, call)) return finish(&s, call, ROSTERD_STATUS_UNAVAILABLE);
    for (size_t i = 0; i < s.count && limit; i++)
        if (!compare(after.collection, s.lines[i].record.key.collection) && compare_keys(&after, &s.lines[i]) < 0)
            out.put(out.context, s.lines[i].record), limit--;
    return finish(&s, call, ROSTERD_STATUS_OK);
}

static rosterd_status update(void *store, rosterd_call call, rosterd_keys keys, rosterd_edit edit, rosterd_cursor *committed) {
    state s = {0};
    rosterd_bytes *records;
    if (!load_records(&s, store, call) || !(records = calloc(keys.len + 1, sizeof *records)))
        return finish(&s, call, ROSTERD_STATUS_UNAVAILABLE);
    for (size_t i = 0; i < keys.len; i++) records[i] = find(&s, &keys.data[i]);
    rosterd_edits edits = edit.run(edit.context, s.cursor, (rosterd_bytes_list){records, keys.len});
    free(records);
    rosterd_status status = edits.deletes.len || edits.puts.len ? commit(&s, edits) : ROSTERD_STATUS_OK;
    *committed = s.cursor;
    return finish(&s, call, status);
}

static rosterd_status changes(void *store, rosterd_call call, rosterd_cursor since, rosterd_change_sink out, rosterd_cursor *now) {
    state s = {0};
    if (!load(&s, store, call)) return finish(&s, call, ROSTERD_STATUS_UNAVAILABLE);
    bool known = false;
    for (size_t i = 0; i < s.count; i++) {
        const line *l = &s.lines[i];
        if (l->kind == '=') known |= l->cursor.revision == since.revision && l->cursor.tag == since.tag;
        else if (known) out.put(out.context, (rosterd_change){l->cursor.revision, l->record.key, l->kind == '-'});
    }
    *now = s.cursor;
    return finish(&s, call, known ? ROSTERD_STATUS_OK : ROSTERD_STATUS_RESYNC);
}

static rosterd_extension extension(rosterd_bytes name) {
    static const rosterd_backend_1 backend = {0, open_store, free, get, collections, scan, update, changes};
    return compare(name, text(ROSTERD_BACKEND_1)) ? (rosterd_extension){0} : (rosterd_extension){&backend, sizeof backend, NULL};
}

const rosterd_header *rosterd_plugin_clog(void) {
    static const rosterd_header header = {ROSTERD_ABI_VERSION, {"clog", 4}, extension};
    return &header;
}
