#include "listener/root/engine/agent.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/files.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "common/protocol/wire.h"
#include "listener/root/system/detach.h"
#include "listener/root/system/process.h"

#define AGENT_FILE_MAX ((size_t)1 << 20)
#define REPORT_END_SIZE 4096
/* In the disable file: the state_dir of the listener whose hold wrote it. */
#define OWNER_KEY "rouse"
#define LASTING_KEY "rouse_disable"

/* 0 if there is none, and -1 if it cannot be read just now. */
static pid_t written_pid(const struct puppet *puppet)
{
    struct error error;
    struct buffer text = {0};
    int64_t pid = 0;
    if (!file_read_regular(puppet->run_lock, 64, &text, &error))
        pid = error_is_shortage(errno) || errno == EIO ? -1 : 0;
    else if (text.length)
        units_number(text_trim(text.data), 1, INT32_MAX, &pid, &error);
    buffer_free(&text);
    return (pid_t)pid;
}

pid_t agent_lock_holder(const struct puppet *puppet)
{
    pid_t pid = written_pid(puppet);
    struct process process;
    errno = 0;
    if (pid <= 0 || !process_read(pid, &process) || process.dead)
        return pid < 0 || error_is_shortage(errno) ? -1 : 0;
    bool is_puppet = strstr(process.name, "puppet") ||
                     (strstr(process.name, "ruby") && process_mentions(pid, "cmdline", "*puppet*"));
    return is_puppet ? pid : 0;
}

/* Creates a file whole or not at all: Puppet would clear a lock that it found still empty. */
static bool create_whole(const char *path, const char *contents, struct error *error)
{
    char *directory = path_directory(path);
    char *draft = xasprintf("%s.%d", path, (int)getpid());
    bool ok = directory_make(directory, 0755, error) &&
              file_replace(draft, contents, strlen(contents), 0644, FILE_CACHED, error) &&
              (link(draft, path) == 0 || error_errno(error, "cannot write %s", path));
    int cause = errno;
    unlink(draft);
    free(draft);
    free(directory);
    errno = cause;
    return ok;
}

bool agent_lock(const struct puppet *puppet)
{
    pid_t written = written_pid(puppet);
    if (agent_lock_holder(puppet))
        return false;
    struct stat status;
    bool stale = written
                     ? written_pid(puppet) == written
                     : lstat(puppet->run_lock, &status) == 0 && status.st_mtime < time(NULL) - 2;
    if (stale)
        unlink(puppet->run_lock);
    prctl(PR_SET_NAME, NAME_PUPPET_LOCKER);
    struct error error;
    char pid[16];
    snprintf(pid, sizeof pid, "%d", (int)getpid());
    /* Where the lock cannot be written, Puppet cannot write it either, and so cannot run. */
    return create_whole(puppet->run_lock, pid, &error) ||
           (errno != EEXIST && !error_is_shortage(errno));
}

void agent_unlock(const struct puppet *puppet)
{
    if (written_pid(puppet) == getpid())
        unlink(puppet->run_lock);
}

/* Puppet takes any file at all to mean disabled. */
static enum agent_state read_state(const struct puppet *puppet, const char *owner, bool *lasting,
                                   struct error *message)
{
    struct buffer text = {0};
    bool is_read = file_read_regular(puppet->disabled_lock, AGENT_FILE_MAX, &text, message);
    bool is_shortage = !is_read && error_is_shortage(errno);
    json_t *disable = wire_parse(buffer_text(&text), text.length, message);
    const char *writer = wire_text(disable, OWNER_KEY);
    const char *reason = wire_text(disable, "disabled_message");
    enum agent_state state = writer && strcmp(writer, owner) == 0 ? AGENT_HELD : AGENT_DISABLED;
    if (!is_read && access(puppet->disabled_lock, F_OK) != 0)
        state = AGENT_ENABLED;
    else if (is_shortage)
        state = AGENT_UNKNOWN;
    error_set(message, "%.500s", reason ? reason : "reason not specified");
    *lasting = wire_flag(disable, LASTING_KEY);
    json_decref(disable);
    buffer_free(&text);
    return state;
}

enum agent_state agent_state(const struct puppet *puppet, const char *owner, struct error *message)
{
    bool lasting;
    return read_state(puppet, owner, &lasting, message);
}

static struct buffer format_disable(const char *owner, const char *message, bool lasting)
{
    json_t *disable = json_object();
    wire_set_text(disable, "disabled_message", message);
    wire_set_text(disable, OWNER_KEY, owner);
    if (lasting)
        json_object_set_new(disable, LASTING_KEY, json_true());
    struct buffer text = {0};
    wire_format(&text, disable);
    json_decref(disable);
    return text;
}

bool agent_disable(const struct puppet *puppet, const char *owner, const char *message,
                   struct error *error)
{
    if (access(puppet->disabled_lock, F_OK) == 0)
        return true;
    struct buffer text = format_disable(owner, message, false);
    bool ok = create_whole(puppet->disabled_lock, text.data, error) || errno == EEXIST;
    buffer_free(&text);
    return ok;
}

bool agent_make_lasting(const struct puppet *puppet, const char *owner, const char *message,
                        struct error *error)
{
    bool lasting;
    struct error written;
    if (read_state(puppet, owner, &lasting, &written) != AGENT_HELD ||
        (lasting && text_starts(message, written.text)))
        return true;
    struct buffer text = format_disable(owner, message, true);
    bool ok = file_replace(puppet->disabled_lock, text.data, text.length, 0644, FILE_SYNCED, error);
    buffer_free(&text);
    return ok;
}

bool agent_enable(const struct puppet *puppet, const char *owner, bool even_if_lasting)
{
    bool lasting;
    struct error ignored;
    enum agent_state state = read_state(puppet, owner, &lasting, &ignored);
    if (state == AGENT_HELD && (even_if_lasting || !lasting))
        unlink(puppet->disabled_lock);
    return state != AGENT_UNKNOWN;
}

/* The file is two levels of "key: value", as Ruby's YAML.dump writes them. */
void agent_parse_summary(char *yaml, struct agent_summary *summary)
{
    const char *section = "";
    for (char *line; (line = strsep(&yaml, "\n"));) {
        char *value = strchr(line, ':');
        if (!value)
            continue;
        *value++ = '\0';
        if (line[0] != ' ') {
            section = line;
            continue;
        }
        struct error error;
        int64_t number = 0;
        units_number(text_trim(value), 0, INT32_MAX, &number, &error);
        bool in_resources = strcmp(section, "resources") == 0;
        /* Puppet notes this time only when it gets through the catalog, which TERM prevents. */
        if (strcmp(section, "time") == 0 && strcmp(line, "  catalog_application") == 0)
            summary->applied = true;
        else if (in_resources && strcmp(line, "  changed") == 0)
            summary->changed = number;
        else if (in_resources && text_starts(line, "  failed"))
            summary->failed += number; /* failed_to_restart too */
        else if (in_resources && strcmp(line, "  out_of_sync") == 0)
            summary->pending = number;
    }
    /* Out of sync, and neither mended nor broken: what --noop left alone. */
    summary->pending -= summary->changed + summary->failed;
    if (summary->pending < 0)
        summary->pending = 0;
}

static int64_t written_at(const struct stat *status)
{
    return status->st_mtim.tv_sec * SECOND_MS + status->st_mtim.tv_nsec / 1000000;
}

struct agent_summary agent_read_summary(const struct puppet *puppet)
{
    struct agent_summary summary = {0};
    struct error error;
    struct buffer text = {0};
    struct stat status;
    int fd = open(puppet->summary, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return summary;
    if (fstat(fd, &status) == 0 &&
        file_read_fd(fd, puppet->summary, AGENT_FILE_MAX, &text, &error)) {
        summary.written_at = written_at(&status);
        summary.inode = status.st_ino;
        agent_parse_summary(text.data, &summary);
    }
    buffer_free(&text);
    close(fd);
    return summary;
}

int agent_open_report(const struct puppet *puppet, const struct agent_summary *summary)
{
    int fd = open(puppet->report, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    if (fd < 0 || (fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
                   written_at(&status) >= summary->written_at))
        return fd;
    close(fd);
    return -1;
}

/* A report can be megabytes long, but these few top-level lines are near its start or its end. */
static bool report_has_line(int fd, const char *line)
{
    char ends[2][REPORT_END_SIZE + 1] = {""};
    off_t size = lseek(fd, 0, SEEK_END);
    return pread(fd, ends[0], REPORT_END_SIZE, 0) > 0 &&
           pread(fd, ends[1], REPORT_END_SIZE,
                 size > REPORT_END_SIZE ? size - REPORT_END_SIZE : 0) > 0 &&
           (strstr(ends[0], line) || strstr(ends[1], line));
}

enum outcome agent_last_outcome(const struct puppet *puppet, int64_t *ended_at)
{
    struct agent_summary summary = agent_read_summary(puppet);
    int fd = agent_open_report(puppet, &summary);
    /* While a run has the lock, its report may be yet to come. */
    bool counts = fd >= 0 ? !report_has_line(fd, "\nnoop: true\n")
                          : !puppet->noop && !agent_lock_holder(puppet);
    bool failed = !summary.applied || summary.failed ||
                  (fd >= 0 && (report_has_line(fd, "\nstatus: failed\n") ||
                               report_has_line(fd, "\ncached_catalog_status: on_failure\n")));
    if (fd >= 0)
        close(fd);
    *ended_at = counts ? summary.written_at : 0;
    if (failed)
        return OUTCOME_FAILED;
    return summary.changed ? OUTCOME_CHANGED : OUTCOME_OK;
}
