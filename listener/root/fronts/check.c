/* For `roused --check`: has a checker try the credentials as a front would. */
#include <stdlib.h>
#include <string.h>

#include "listener/root/fronts/child.h"

struct check {
    struct child *checker;
    struct identity *identity;
    struct strlist *warnings;
    struct error *error;
    bool ready;
};

static bool on_message(void *context, const struct message *message)
{
    struct check *check = context;
    if (message->type == MESSAGE_WARNING) {
        strlist_add(check->warnings, message->bytes);
        return true;
    }
    check->ready = message->type == MESSAGE_READY;
    if (check->ready)
        *check->identity = child_identity(message);
    else if (message->type == MESSAGE_FAILED || message->type == MESSAGE_ERROR)
        error_set(check->error, "%s", message->bytes);
    else
        return false;
    child_kill(check->checker);
    check->checker = NULL;
    return true;
}

static void on_lost(void *context, const char *cause)
{
    struct check *check = context;
    error_set(check->error, "the process that checks the certificates %s", cause);
    check->checker = NULL;
}

bool fronts_check(const struct fronts_settings *settings, struct identity *identity,
                  struct strlist *warnings, struct error *error)
{
    static const struct child_handler handler = {on_message, on_lost};
    struct event_base *loop = event_base_new();
    if (!loop)
        return error_errno(error, "cannot make an event loop");
    struct check check = {.identity = identity, .warnings = warnings, .error = error};
    struct snapshot snapshot = snapshot_read(settings);
    struct sockets wanted = {0};
    struct launcher launcher;
    if (snapshot.warning)
        strlist_add(warnings, snapshot.warning);
    if (launcher_open(&launcher, loop, FRONT_NAME, error) &&
        sockets_parse(&settings->listen, &wanted, error) &&
        (!snapshot.keys_problem || error_set(error, "%s", snapshot.keys_problem)))
        check.checker = child_start(
            &launcher, &(struct child_order){.name = CHECKER_NAME, .snapshot = &snapshot}, &handler,
            &check, error);
    while (check.checker)
        child_wait(check.checker);
    launcher_close(&launcher);
    snapshot_free(&snapshot);
    free(wanted.items);
    event_base_free(loop);
    return check.ready;
}

struct caller identity_as_caller(const struct identity *identity)
{
    struct caller caller = {0};
    memcpy(caller.name, identity->name, sizeof caller.name);
    memcpy(caller.role, identity->role, sizeof caller.role);
    return caller;
}
