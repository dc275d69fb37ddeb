#include "listener/root/serve/site_facts.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/files.h"
#include "common/base/text.h"
#include "common/base/textfile.h"
#include "listener/root/keeper/spawn.h"
#include "listener/root/policy/names.h"
#include "listener/root/system/detach.h"

#define SOURCES_MAX 32
#define OUTPUT_MAX (32 << 10) /* from all of them together */

struct source {
    const char *name;
    pid_t pid;
    int output;
    struct buffer text;
    bool ended;
    struct error problem;
};

static void start(struct source *source, const char *path)
{
    struct strlist words = {0};
    strlist_add(&words, path);
    int ends[2] = {-1, -1};
    source->pid = -1;
    /* Its errors go where our standard input comes from: /dev/null. */
    if (pipe2(ends, O_CLOEXEC) == 0)
        source->pid = spawn_program(&(struct launch){&words, .out = ends[1], .err = STDIN_FILENO},
                                    &source->problem);
    else
        error_errno(&source->problem, "cannot make a pipe");
    close(ends[1]);
    source->output = ends[0];
    fcntl(source->output, F_SETFL, O_NONBLOCK);
    source->ended = source->pid < 0;
    strlist_free(&words);
}

static void stop(struct source *source, const char *why)
{
    kill(-source->pid, SIGKILL);
    source->ended = true;
    error_set(&source->problem, "%s", why);
}

static void attend(struct source *source)
{
    int status = 0;
    source->ended = waitpid(source->pid, &status, WNOHANG) == source->pid;
    char chunk[4096];
    ssize_t got;
    while (source->text.length <= OUTPUT_MAX &&
           (got = read(source->output, chunk, sizeof chunk)) >= 0) {
        if (got == 0) {
            close(source->output);
            source->output = -1;
        }
        buffer_add(&source->text, chunk, (size_t)got);
    }
    if (source->text.length > OUTPUT_MAX)
        stop(source, "it printed too much");
    else if (status)
        error_set(&source->problem, "it failed");
}

static void wait_for(struct source *sources, size_t count)
{
    int signals = detach_signals();
    int64_t deadline_ms = clock_steady_ms() + SITE_FACTS_TIMEOUT_MS;
    for (;;) {
        struct pollfd waits[SOURCES_MAX + 1] = {{.fd = signals, .events = POLLIN}};
        nfds_t waiting = 1;
        int64_t left_ms = deadline_ms - clock_steady_ms();
        for (struct source *source = sources; source < sources + count; source++) {
            if (!source->ended)
                attend(source);
            if (!source->ended && left_ms <= 0)
                stop(source, "it took too long");
            if (!source->ended)
                waits[waiting++] = (struct pollfd){.fd = source->output, .events = POLLIN};
        }
        if (waiting == 1)
            break;
        poll(waits, waiting, (int)left_ms);
        detach_next_signal(signals);
    }
    close(signals);
}

static bool parse(struct textfile *file, struct strmap *facts, struct error *error)
{
    for (char *line; (line = textfile_next(file));) {
        if (!*line || *line == '#')
            continue;
        char *name = text_lower(text_trim(strsep(&line, "=")));
        if (!line || !name_check(name, error))
            return error_set(error, "line %d of its output is not name=value", file->line);
        strmap_set(facts, name, text_trim(line));
    }
    return true;
}

static bool collect(struct source *source, struct strmap *facts, size_t *room)
{
    struct textfile file;
    if (source->text.length > *room)
        return error_set(&source->problem, "it printed too much");
    if (!textfile_from(&file, "its output", buffer_text(&source->text), source->text.length,
                       &source->problem))
        return false;
    struct strmap own = {0};
    bool ok = parse(&file, &own, &source->problem);
    for (size_t i = 0; ok && i < own.count; i++)
        strmap_set(facts, own.items[i].name, own.items[i].value);
    *room -= ok ? source->text.length : 0;
    strmap_free(&own);
    textfile_close(&file);
    return ok;
}

static bool is_source(const char *name, const char *path)
{
    return !text_ends(name, "~") && !strstr(name, ".dpkg-") && !strstr(name, ".rpm") &&
           access(path, X_OK) == 0;
}

struct strmap site_facts_gather(const char *directory, struct buffer *problems)
{
    struct error error;
    struct strlist names = {0};
    struct source *sources = xcalloc(SOURCES_MAX, sizeof *sources);
    size_t count = 0;
    directory_list(directory, &names, &error);
    for (size_t i = 0; i < names.count && !problems->length; i++) {
        char *path = xasprintf("%s/%s", directory, names.items[i]);
        if (is_source(names.items[i], path) && count == SOURCES_MAX) {
            buffer_printf(problems, "only the first %d executables were run", SOURCES_MAX);
        } else if (is_source(names.items[i], path)) {
            sources[count].name = names.items[i];
            start(&sources[count++], path);
        }
        free(path);
    }
    wait_for(sources, count);
    struct strmap facts = {0};
    size_t room = OUTPUT_MAX;
    for (size_t i = 0; i < count; i++) {
        if (sources[i].problem.text[0] || !collect(&sources[i], &facts, &room))
            buffer_printf(problems, "%sno facts from %s: %.200s", problems->length ? "; " : "",
                          sources[i].name, sources[i].problem.text);
        close(sources[i].output);
        buffer_free(&sources[i].text);
    }
    free(sources);
    strlist_free(&names);
    return facts;
}
