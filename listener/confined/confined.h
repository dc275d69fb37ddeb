/* How the front and the uplink begin and end, and how they take what the warden gave them. */
#pragma once

#include "common/tls/credentials.h"
#include "listener/ipc/ipc.h"
#include "listener/ipc/setup.h"
#include "listener/sandbox/sandbox.h"

/* This process's, from confined_begin() on. */
extern struct confined {
    struct front_setup *setup;
    struct event_base *base;
    struct ipc warden;
} confined;

/* Whether a warden of this build started it. If not, it says so on stderr. */
bool confined_check_build(const char *program, int argc, char **argv);
/* The sandbox comes next. The process exits when the warden hangs up. */
void confined_begin(const char *name, bool (*on_message)(void *, const struct message *));
/* As the user that the warden chose. If it cannot, it fails the process. */
void confined_enter_sandbox(struct confinement confinement);

/* Each file can be read once. It has no name if there is no such file. */
struct tls_file confined_read_file(enum front_file which);
/* From those files. If they are broken, it fails the process. */
struct tls_credentials *confined_credentials(void);

/* Sends the message with `text` as its bytes. */
void confined_say(struct message message, const char *text);
/* Both exit once the warden has all that was sent. Not from within the event loop. */
_Noreturn void confined_fail(const struct error *error, bool files_at_fault);
_Noreturn void confined_leave(int status);
