#include "listener/ctl/agent_check.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/files.h"
#include "common/base/text.h"
#include "listener/root/keeper/spawn.h"

#define PATIENCE_SECONDS 30
#define ANSWER_MAX (64 << 10)

/* One of Puppet's settings. */
struct path {
    const char *name;
    const char *ours; /* NULL if this node does not use it */
    bool is_lock;
};

/* Up to the end of the output. False if there is too much of it, or it takes too long. */
static bool read_answer(int fd, struct buffer *answer)
{
    int64_t deadline_ms = clock_steady_ms() + PATIENCE_SECONDS * SECOND_MS;
    while (answer->length <= ANSWER_MAX) {
        int64_t left_ms = deadline_ms - clock_steady_ms();
        if (left_ms <= 0 || poll(&(struct pollfd){fd, POLLIN, 0}, 1, (int)left_ms) != 1)
            return false;
        char chunk[4096];
        ssize_t got = read(fd, chunk, sizeof chunk);
        if (got <= 0)
            return got == 0;
        buffer_add(answer, chunk, (size_t)got);
    }
    return false;
}

static bool run(const struct strlist *words, struct buffer *answer, struct error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return error_errno(error, "cannot make a pipe");
    spawn_set_up();
    pid_t pid = spawn_program(&(struct launch){words, .out = ends[1], .err = ends[1]}, error);
    close(ends[1]);
    bool ended = pid > 0 && read_answer(ends[0], answer);
    close(ends[0]);
    if (pid < 0)
        return false;
    /* It has said all that it will, so its exit status adds nothing. */
    kill(-pid, SIGKILL);
    waitpid(pid, NULL, 0);
    return ended || error_set(error, "it did not finish within %d seconds", PATIENCE_SECONDS);
}

/* The answer has a line "NAME = VALUE" for each, among any warnings. */
static bool ask(const struct config *config, const struct path *paths, size_t count,
                struct strmap *theirs, struct error *error)
{
    static const char *const command[] = {"config", "print", "--section=agent", "--color=false"};
    struct strlist words = {0};
    strlist_add(&words, config->puppet.program);
    for (size_t i = 0; i < COUNT_OF(command); i++)
        strlist_add(&words, command[i]);
    if (config->puppet_settings.confdir)
        strlist_take(&words, xasprintf("--confdir=%s", config->puppet_settings.confdir));
    for (size_t i = 0; i < count; i++)
        strlist_add(&words, paths[i].name);
    struct buffer answer = {0};
    bool ok = run(&words, &answer, error);
    if (ok)
        error_set(error, "it said \"%.*s\"", (int)strcspn(buffer_text(&answer), "\n"),
                  buffer_text(&answer));
    for (char *rest = answer.data, *line; (line = strsep(&rest, "\n"));) {
        const char *name = text_trim(strsep(&line, "="));
        if (line)
            strmap_set(theirs, name, text_trim(line));
    }
    for (size_t i = 0; i < count; i++)
        ok = ok && strmap_has(theirs, paths[i].name);
    buffer_free(&answer);
    strlist_free(&words);
    return ok;
}

/* Like realpath(), but the end of the path need not exist: a lock mostly does not. */
static char *resolve(const char *path)
{
    char *whole = realpath(path, NULL);
    if (whole || !strchr(path, '/'))
        return whole ? whole : xstrdup(path);
    const char *slash = strrchr(path, '/');
    char *directory = xstrndup(path, (size_t)(slash - path));
    char *above = resolve(directory);
    whole = xasprintf("%s%s", above, slash[1] ? slash : "");
    free(above);
    free(directory);
    return whole;
}

static void compare(const struct path *path, const char *theirs, const char *puppet_conf,
                    struct strlist *findings)
{
    char *a = resolve(path->ours), *b = resolve(theirs);
    if (strcmp(a, b) != 0)
        strlist_take(findings,
                     xasprintf("rouse uses %s, but Puppet does not; put \"%s = %s\" in %s",
                               path->ours, path->name, theirs, puppet_conf));
    free(a);
    free(b);
}

/* Puppet's file, if [tls] has it too. An agent without root has no such files of its own. */
static const char *if_shared(const char *in_use, const char *puppets)
{
    return geteuid() == 0 && puppets && strcmp(in_use, puppets) == 0 ? puppets : NULL;
}

static void compare_paths(const struct config *config, struct strlist *faults,
                          struct strlist *warnings)
{
    const struct puppet *puppet = &config->puppet;
    const struct tls_paths *tls = &config->fronts.tls;
    bool runs = config_engine(config);
    const struct path paths[] = {
        {"agent_catalog_run_lockfile", runs ? puppet->run_lock : NULL, true},
        {"agent_disabled_lockfile", runs ? puppet->disabled_lock : NULL, true},
        {"lastrunfile", runs ? puppet->summary : NULL, false},
        {"lastrunreport", runs ? puppet->report : NULL, false},
        {"localcacert", if_shared(tls->ca, puppet->ca), false},
        {"hostcert", if_shared(tls->cert, puppet->cert), false},
        {"hostprivkey", if_shared(tls->key, puppet->key), false},
        {"hostcrl", if_shared(tls->crl, puppet->crl), false},
    };
    bool uses_any = false;
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        uses_any |= paths[i].ours != NULL;
    if (!uses_any || !puppet->program)
        return;
    struct strmap theirs = {0};
    struct error error;
    bool asked = ask(config, paths, COUNT_OF(paths), &theirs, &error);
    if (!asked)
        strlist_take(warnings, xasprintf("cannot compare paths with \"%s config print\": %s",
                                         puppet->program, error.text));
    for (const struct path *path = paths; asked && path < paths + COUNT_OF(paths); path++)
        if (path->ours)
            compare(path, strmap_get(&theirs, path->name), puppet->config,
                    path->is_lock ? faults : warnings);
    strmap_free(&theirs);
}

static void note_revocation(const struct config *config, struct strlist *warnings)
{
    const struct puppet *puppet = &config->puppet;
    const struct tls_paths *tls = &config->fronts.tls;
    bool is_off = puppet->revocation == PUPPET_REVOCATION_OFF && puppet->ca &&
                  strcmp(tls->ca, puppet->ca) == 0 && strcmp(tls->crl, SETTING_NONE) == 0;
    if (is_off || tls->leaf_only)
        strlist_take(warnings, xasprintf("%s has certificate_revocation = %s", puppet->config,
                                         is_off ? "false, so no caller can be revoked"
                                                : "leaf, so a revoked intermediate CA is trusted"));
}

void agent_check(const struct config *config, struct strlist *faults, struct strlist *warnings)
{
    struct error error;
    note_revocation(config, warnings);
    if (!config_knows_locks(config, &error))
        strlist_take(warnings, xasprintf("holds are refused: %s", error.text));
    compare_paths(config, faults, warnings);
}
