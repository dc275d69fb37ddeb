#include "listener/root/keeper/family.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base/files.h"
#include "common/base/text.h"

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

/* False if a process may have been missed, as when descriptors have run out. */
static bool list_living(struct family *all)
{
    struct error error;
    struct strlist names = {0};
    directory_list("/proc", &names, &error);
    bool complete = strlist_has(&names, "self");
    for (size_t i = 0; complete && i < names.count; i++) {
        struct process process;
        if (!text_made_of(names.items[i], TEXT_DIGITS))
            continue;
        errno = 0;
        if (!process_read((pid_t)strtol(names.items[i], NULL, 10), &process))
            complete = !error_is_shortage(errno);
        else if (!process.dead)
            family_add(all, &process);
    }
    strlist_free(&names);
    return complete;
}

static bool is_founder(const struct family *family, const struct process *process, const char *mark)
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
    if (!list_living(&rest)) {
        family_free(&rest);
        return -1;
    }
    char *mark = xasprintf(FAMILY_MARK "=%s", family->run_id ? family->run_id : "");
    for (bool first = true, grew = true; grew; first = false) {
        grew = false;
        for (size_t i = 0; i < rest.count; i++) {
            struct process *process = &rest.members[i];
            if (process->dead || !((first && is_founder(family, process, mark)) ||
                                   is_kin(&found, process, !family->reaper)))
                continue;
            process->dead = true; /* so that it is passed over from now on */
            if (process_runs_our_program(process->pid))
                continue;
            family_add(&found, process);
            grew = true;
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
