/*
 * roused-front, which only roused starts. It enters its sandbox, parses the credentials, reports,
 * and then serves or judges a CRL. It trusts the warden and nobody else.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "build_settings.h"
#include "common/base/clock.h"
#include "common/protocol/info.h"
#include "common/protocol/wire.h"
#include "common/tls/credentials.h"
#include "common/tls/issuer.h"
#include "common/tls/mbed.h"
#include "listener/front/accept.h"
#include "listener/front/connection.h"
#include "listener/front/limits.h"
#include "listener/front/memory.h"
#include "listener/ipc/build_id.h"
#include "listener/sandbox/sandbox.h"

/* Long enough that a stream of requests does not pay for a trim and its page faults each time. */
#define TRIM_DELAY_MS 100

static struct {
    struct front_setup *setup;
    struct event_base *base;
    struct ipc warden;
    struct tls_credentials *credentials;
    struct event *trim;
    bool active;
    bool retired;
} self;

static _Noreturn void leave(int status)
{
    while (self.warden.out.length)
        event_base_loop(self.base, EVLOOP_ONCE);
    _exit(status);
}

static void say(struct message message, const char *text)
{
    message.bytes = text;
    message.length = strlen(text);
    ipc_send(&self.warden, &message);
}

static _Noreturn void fail(const struct error *error, bool files_at_fault)
{
    say((struct message){.type = MESSAGE_FAILED, .numbers = {files_at_fault}}, error->text);
    leave(EXIT_FAILURE);
}

static void on_trim(UNUSED evutil_socket_t fd, UNUSED short what, UNUSED void *context)
{
    memory_trim();
}

static void on_activity(bool active)
{
    struct timeval delay = clock_timeval(TRIM_DELAY_MS);
    self.active = active;
    if (!active && self.retired)
        _exit(EXIT_SUCCESS);
    if (active)
        event_del(self.trim);
    else
        event_add(self.trim, &delay);
    if (self.setup->report_activity) {
        ipc_send(&self.warden, &(struct message){.type = MESSAGE_ACTIVITY, .numbers = {active}});
        ipc_flush(&self.warden);
    }
}

/* A CRL or a CA that is out of date can be mended, so it gives UNKNOWN. */
static void answer_standing(const char *query)
{
    size_t length = strcspn(query, " ");
    char *serial = xstrndup(query, length);
    int64_t until;
    enum fault fault =
        issuer_recheck(self.credentials, serial, query + length + !!query[length], &until);
    free(serial);
    enum standing standing = fault == FAULT_NONE ? STANDING_GOOD : STANDING_UNKNOWN;
    if (fault == FAULT_REVOKED || fault == FAULT_UNKNOWN_CA)
        standing = STANDING_REVOKED;
    ipc_send(&self.warden,
             &(struct message){.type = MESSAGE_STANDING, .numbers = {standing, until}});
}

static bool on_message(UNUSED void *context, const struct message *message)
{
    if (message->type == MESSAGE_SERVE) {
        accept_start(self.base, self.setup);
    } else if (message->type == MESSAGE_RETIRE) {
        if (!self.active)
            _exit(EXIT_SUCCESS);
        self.retired = true;
        accept_stop();
        connections_retire();
    } else if (message->type == MESSAGE_STANDING_QUERY) {
        answer_standing(message->bytes);
    } else {
        connections_obey(message);
    }
    return true;
}

static void on_closed(UNUSED void *context, bool broke_rules)
{
    _exit(broke_rules ? EXIT_FAILURE : EXIT_SUCCESS);
}

/* Returns the bytes followed by a NUL, and closes `fd`. */
static char *read_memfd(int fd, size_t size)
{
    char *bytes = xcalloc(size + 1, 1);
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(fd, bytes + done, size - done, (off_t)done);
        if (got <= 0)
            _exit(EXIT_FAILURE);
        done += (size_t)got;
    }
    close(fd);
    return bytes;
}

static struct front_setup *read_setup(void)
{
    struct stat status;
    if (fstat(FRONT_FD_SETUP, &status) != 0 || (size_t)status.st_size < sizeof(struct front_setup))
        _exit(EXIT_FAILURE);
    return (struct front_setup *)read_memfd(FRONT_FD_SETUP, (size_t)status.st_size);
}

static struct tls_file read_file(enum front_file which)
{
    const char *name = self.setup->files[which].name;
    size_t size = self.setup->files[which].size;
    if (!*name)
        return (struct tls_file){0};
    char *bytes = read_memfd(FRONT_FD_FILES + (int)which, size);
    return (struct tls_file){xstrdup(name), {.data = bytes, .length = size, .capacity = size + 1}};
}

/* With one in each directory the lists of both count, so an old one cannot undo a revocation. */
static struct tls_file read_pushed_crls(void)
{
    struct tls_file both[] = {read_file(FRONT_PUSHED_CRL), read_file(FRONT_VOLATILE_CRL)};
    for (size_t i = 0; i < COUNT_OF(both); i++) {
        /* One that holds no list goes on alone, so that it is reported as damaged. */
        if (both[1 - i].name && (!both[i].name || strstr(both[i].bytes.data, "-----BEGIN ")))
            continue;
        tls_file_free(&both[1 - i]);
        return both[i];
    }
    struct tls_file joined = {.name = xasprintf("%s or %s", both[0].name, both[1].name)};
    for (size_t i = 0; i < COUNT_OF(both); i++) {
        buffer_add(&joined.bytes, both[i].bytes.data, both[i].bytes.length);
        buffer_add_char(&joined.bytes, '\n');
        tls_file_free(&both[i]);
    }
    return joined;
}

/* Out of reach of the warden's terminal and log, and of signals meant for it. */
static void detach(void)
{
    setsid();
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = 0; fd <= (BUILT_WITH_ASAN ? STDOUT_FILENO : STDERR_FILENO); fd++)
        if (null < 0)
            close(fd);
        else if (null != fd)
            dup2(null, fd);
    if (null > STDERR_FILENO)
        close(null);
    /* Whoever started the warden may have left it descriptors that survive exec. */
    closefrom(FRONT_FD_SOCKETS + (int)self.setup->socket_count);

    sigset_t none;
    sigemptyset(&none);
    signal(SIGHUP, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

static struct tls_credentials *load_credentials(void)
{
    struct error error;
    struct tls_files files = {
        .ca = read_file(FRONT_CA),
        .cert = read_file(FRONT_CERT),
        .key = read_file(FRONT_KEY),
        .crl = read_file(FRONT_CRL),
        .pushed_crl = read_pushed_crls(),
        .leaf_only = self.setup->leaf_only,
    };
    /* Without a name, a CRL that could not be read would pass for "crl = none". */
    if (*self.setup->crl_problem.text && !files.crl.name)
        files.crl.name = xstrdup("the CRL");
    struct tls_credentials *credentials = tls_credentials_parse(&files, NULL, &error);
    tls_files_free(&files);
    if (!credentials || !tls_credentials_check_key(credentials, &error))
        fail(&error, true);

    if (*self.setup->crl_problem.text)
        tls_credentials_refuse_all(credentials, self.setup->crl_problem.text);
    if (!tls_credentials_check_crl(credentials, &error))
        say((struct message){.type = MESSAGE_ERROR}, error.text);
    else if (!tls_credentials_check_own(credentials, TLS_SERVER, &error))
        say((struct message){.type = MESSAGE_WARNING}, error.text);
    return credentials;
}

static void say_ready(void)
{
    struct crl_info crls[INFO_CRLS_MAX];
    memset(crls, 0, sizeof crls);
    struct message ready = {
        .type = MESSAGE_READY,
        .numbers = {tls_credentials_crl_expires_at(self.credentials)},
        .bytes = (const char *)crls,
        .length = tls_credentials_list_crls(self.credentials, crls, INFO_CRLS_MAX) * sizeof *crls,
        .caller = caller_of(tls_credentials_identity(self.credentials)),
    };
    ipc_send(&self.warden, &ready);
}

static void judge_offered_crl(void)
{
    static const enum offer_verdict verdicts[] = {[TLS_OFFER_REFUSED] = OFFER_REFUSED,
                                                  [TLS_OFFER_KNOWN] = OFFER_KNOWN,
                                                  [TLS_OFFER_NEWER] = OFFER_NEWER};
    struct tls_file offered = read_file(FRONT_OFFERED_CRL);
    struct buffer merged = {0};
    struct error message;
    /* What had to be kept in runtime_dir gets another chance of the disk. */
    bool keep_known = *self.setup->files[FRONT_VOLATILE_CRL].name;
    enum offer_verdict verdict = verdicts[tls_credentials_judge_crl(
        self.credentials, offered.bytes.data, offered.bytes.length, keep_known, &merged, &message)];
    ipc_send_bytes(&self.warden, MESSAGE_CRL_PART, 0, merged.data, merged.length);
    say((struct message){.type = MESSAGE_CRL_VERDICT, .numbers = {verdict}}, message.text);
    buffer_free(&merged);
    tls_file_free(&offered);
}

static void enter_sandbox(void)
{
    struct error error;
    struct strlist warnings = {0};
    tls_prepare();
    json_object_seed(0); /* it reads /dev/urandom */
    struct confinement confinement = {"the front", self.setup->uid, self.setup->gid,
                                      FRONT_DESCRIPTORS_MAX, FRONT_MEMORY_MAX};
    if (!sandbox_enter(&confinement, &warnings, &error))
        fail(&error, false);
    for (size_t at = 0; at < warnings.count; at++)
        say((struct message){.type = MESSAGE_WARNING}, warnings.items[at]);
    strlist_free(&warnings);
}

int main(int argc, char **argv)
{
    static const struct ipc_handler handler = {on_message, on_closed};
    if (argc != 2 || strcmp(argv[1], FRONT_BUILD) != 0) {
        fputs(FRONT_NAME ": this is build " FRONT_BUILD ", which only a roused of the same build "
                         "can start\n",
              stderr);
        return EXIT_FAILURE;
    }
    const char *name = argv[0];
    if (strcmp(name, VERSION_NAME) == 0) {
        printf("roused " ROUSE_VERSION " (%s)\n", mbed_version());
        return EXIT_SUCCESS;
    }
    prctl(PR_SET_NAME, name, 0, 0, 0);
    self.setup = read_setup();
    detach();
    memory_prepare();
    self.base = event_base_new();
    if (!self.base)
        _exit(EXIT_FAILURE);
    ipc_open(&self.warden, self.base, FRONT_FD_IPC, FROM_WARDEN, &handler, NULL);
    enter_sandbox();

    self.credentials = load_credentials();
    if (strcmp(name, CHECKER_NAME) == 0) {
        if (*self.setup->files[FRONT_OFFERED_CRL].name)
            judge_offered_crl();
        else
            say_ready();
        leave(EXIT_SUCCESS);
    }
    struct tls_endpoint *endpoint =
        tls_endpoint_new(self.credentials, TLS_SERVER, self.setup->session_lifetime_ms);
    tls_endpoint_set_alpn(endpoint, WIRE_REVISION_ALPN);
    connections_start(self.base, endpoint, &self.warden, on_activity);
    self.trim = evtimer_new(self.base, on_trim, NULL);
    memory_trim();
    say_ready();
    event_base_dispatch(self.base);
    _exit(EXIT_FAILURE);
}
