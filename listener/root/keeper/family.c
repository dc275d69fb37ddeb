#include "listener/root/keeper/family.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "common/base/files.h"
#include "common/base/text.h"
#include "listener/root/keeper/detach.h"

#define PROC_FILE_MAX ((size_t)4 << 20)
#define ANCESTORS_MAX 64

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

void family_add(struct family *family, const struct process *process)
{
    *ARRAY_PUSH(family->members, family->count) = *process;
}

void family_free(struct family *family)
{
    free(family->members);
    family->members = NULL;
    family->count = 0;
}

static bool is_listener(const struct process *process)
{
    static const char *const names[] = {"roused",  "roused-front", NAME_KEEPER,
                                        NAME_HOLD, NAME_CHORE,     NAME_PUPPET_LOCKER};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(process->name, names[i]) == 0)
            return true;
    return false;
}

static bool list_candidates(struct family *all)
{
    struct error error;
    struct strlist names = {0};
    directory_list("/proc", &names, &error);
    for (size_t i = 0; i < names.count; i++) {
        struct process process;
        if (text_made_of(names.items[i], TEXT_DIGITS) &&
            process_read((pid_t)strtol(names.items[i], NULL, 10), &process) && !process.dead &&
            !is_listener(&process))
            family_add(all, &process);
    }
    bool listed = strlist_has(&names, "self");
    strlist_free(&names);
    return listed;
}

static bool is_root(const struct family *family, const struct process *process, const char *mark)
{
    for (size_t i = 0; i < family->count; i++)
        if (process_is(process, family->members[i].pid, family->members[i].started))
            return true;
    if (family->reaper)
        return process->parent == family->reaper;
    return process_mentions(process->pid, "environ", mark);
}

/* A session holds only its leader's descendants, even when they have been orphaned. */
static bool is_kin(const struct family *found, const struct process *process, bool by_session)
{
    for (size_t i = 0; i < found->count; i++) {
        const struct process *member = &found->members[i];
        if (member->pid == process->parent || (by_session && member->pid == process->session))
            return true;
    }
    return false;
}

int family_signal(struct family *family, int signal_number)
{
    struct family rest = {0};
    struct family found = {0};
    if (!list_candidates(&rest)) {
        family_free(&rest);
        return -1;
    }
    char *mark = xasprintf(FAMILY_MARK "=%s", family->run_id ? family->run_id : "");
    for (bool first = true, grew = true; grew; first = false) {
        grew = false;
        for (size_t i = 0; i < rest.count; i++) {
            struct process *process = &rest.members[i];
            if (process->dead || !((first && is_root(family, process, mark)) ||
                                   is_kin(&found, process, !family->reaper)))
                continue;
            family_add(&found, process);
            process->dead = grew = true; /* in `rest`, that is */
        }
    }
    for (size_t i = 0; i < found.count && signal_number; i++) {
        kill(found.members[i].pid, signal_number);
        if (signal_number == SIGTERM)
            kill(found.members[i].pid, SIGCONT); /* a stopped process would never see it */
    }
    free(mark);
    family_free(&rest);
    family_free(family);
    family->members = found.members;
    family->count = found.count;
    return (int)found.count;
}
