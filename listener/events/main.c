/*
 * rouse-events: reads one run's events for its keeper (listener/ipc/reading.h). It gives up root
 * and enters the sandbox before it reads a byte, and lives only that long.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "common/base/units.h"
#include "listener/events/action.h"
#include "listener/events/puppet.h"
#include "listener/sandbox/sandbox.h"

enum argument {
    ARGUMENT_VERSION = 1,
    ARGUMENT_UID,
    ARGUMENT_GID,
    ARGUMENT_JOB,
};

/* The sandbox has pread(), but not read(). */
static ssize_t read_input(void *context, void *bytes, size_t size)
{
    off_t *offset = context;
    ssize_t length = pread(STDIN_FILENO, bytes, size, *offset);
    *offset += length > 0 ? length : 0;
    return length;
}

static bool confine(char **argv, struct error *error)
{
    int64_t uid;
    int64_t gid;
    if (!units_number(argv[ARGUMENT_UID], 0, UINT32_MAX - 1, &uid, error) ||
        !units_number(argv[ARGUMENT_GID], 0, UINT32_MAX - 1, &gid, error))
        return false;
    json_object_seed(0); /* it reads /dev/urandom */
    struct confinement confinement = {READER_NAME, (uid_t)uid, (gid_t)gid,
                                      .memory_max = READER_MEMORY_MAX};
    /* The front has already logged any layer that this system lacks. */
    struct strlist warnings = {0};
    bool ok = sandbox_enter(&confinement, &warnings, error);
    strlist_free(&warnings);
    return ok;
}

int main(int argc, char **argv)
{
    if (argc < ARGUMENT_JOB || argc > ARGUMENT_JOB + 1 ||
        strcmp(argv[ARGUMENT_VERSION], READER_VERSION) != 0) {
        fputs(READER_NAME ": only a roused of the same version can start this\n", stderr);
        return EXIT_FAILURE;
    }
    prctl(PR_SET_NAME, READER_NAME, 0, 0, 0);
    struct event_list list = {0};
    struct error error;
    off_t offset = 0;
    struct source source = {read_input, &offset};
    if (!confine(argv, &error))
        list_note_problem(&list, "%.200s", error.text);
    else if (argv[ARGUMENT_JOB])
        puppet_read_report(&list, source, argv[ARGUMENT_JOB]);
    else
        action_read_events(&list, source);
    sandbox_send((const char *)&list.reading, sizeof list.reading);
    sandbox_send(list.packed.data, list.packed.length);
    _exit(EXIT_SUCCESS);
}
