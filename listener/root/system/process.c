#include "listener/root/system/process.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "common/base/files.h"
#include "common/base/text.h"

#define PROC_FILE_MAX ((size_t)4 << 20)
#define ANCESTORS_MAX 64
#define DELETED_MARK " (deleted)"

/* Fields of /proc/PID/stat, counted from 1. */
enum {
    STAT_STATE = 3,
    STAT_PARENT = 4,
    STAT_SESSION = 6,
    STAT_THREADS = 20,
    STAT_STARTED = 22
};

static bool read_proc(pid_t pid, const char *file, struct buffer *out)
{
    struct error error;
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", (int)pid, file);
    return file_read(path, PROC_FILE_MAX, out, &error) && out->length;
}

static bool parse_stat(char *text, struct process *process)
{
    const char *name = strchr(text, '(');
    char *rest = strrchr(text, ')'); /* the name may hold anything, parentheses too */
    if (!name || !rest || rest < name || rest[1] != ' ')
        return false;
    snprintf(process->name, sizeof process->name, "%.*s", (int)(rest - name - 1), name + 1);
    rest += 2;
    bool zombie = *rest == 'Z' || *rest == 'X';
    long long fields[STAT_STARTED + 1] = {0};
    for (int field = STAT_STATE; field <= STAT_STARTED && rest; field++)
        fields[field] = strtoll(strsep(&rest, " "), NULL, 10);
    process->parent = (pid_t)fields[STAT_PARENT];
    process->session = (pid_t)fields[STAT_SESSION];
    process->started = fields[STAT_STARTED];
    process->dead = zombie && fields[STAT_THREADS] <= 1;
    return true;
}

bool process_read(pid_t pid, struct process *process)
{
    struct buffer text = {0};
    *process = (struct process){.pid = pid};
    bool ok = read_proc(pid, "stat", &text) && parse_stat(text.data, process);
    buffer_free(&text);
    return ok;
}

int64_t process_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    int64_t rate = sysconf(_SC_CLK_TCK);
    return now.tv_sec * rate + now.tv_nsec * rate / 1000000000;
}

bool process_is(const struct process *process, pid_t pid, int64_t seen_at)
{
    return process->pid == pid && process->started <= seen_at;
}

bool process_mentions(pid_t pid, const char *file, const char *pattern)
{
    struct buffer text = {0};
    bool found = false;
    read_proc(pid, file, &text);
    for (size_t at = 0; !found && at < text.length; at += strlen(text.data + at) + 1)
        found = text_glob(pattern, text.data + at, false);
    buffer_free(&text);
    return found;
}

bool process_descends_from(pid_t pid, pid_t ancestor)
{
    struct process process;
    for (int depth = 0; depth < ANCESTORS_MAX && pid != ancestor; depth++) {
        if (!process_read(pid, &process))
            return false;
        pid = process.parent;
    }
    return pid == ancestor;
}

/* The path that it was started from, even if an upgrade has since replaced that file. */
static bool read_program(pid_t pid, char program[PATH_MAX], uid_t *owner)
{
    char link[64];
    struct stat status;
    snprintf(link, sizeof link, "/proc/%d/exe", (int)pid);
    ssize_t length = readlink(link, program, PATH_MAX - 1);
    if (length <= 0 || lstat(link, &status) != 0)
        return false;
    program[length] = '\0';
    if (text_ends(program, DELETED_MARK))
        program[(size_t)length - strlen(DELETED_MARK)] = '\0';
    *owner = status.st_uid;
    return true;
}

bool process_runs_our_program(pid_t pid)
{
    char ours[PATH_MAX];
    char theirs[PATH_MAX];
    uid_t our_owner;
    uid_t their_owner;
    return read_program(getpid(), ours, &our_owner) && read_program(pid, theirs, &their_owner) &&
           our_owner == their_owner && strcmp(ours, theirs) == 0;
}
