/*
 * The life of a confined child: give up everything, parse the credentials, report, and then serve
 * or judge a CRL. It trusts the warden and nobody else.
 */
#include "listener/front/front.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/tls/credentials.h"
#include "listener/front/confine.h"
#include "listener/front/connection.h"
#include "listener/front/door.h"
#include "listener/front/filter.h"
#include "listener/front/memory.h"

/* Long enough that a stream of requests does not pay for a trim and its page faults each time. */
#define TRIM_DELAY_MS 100

static struct {
    struct front_setup *setup;
    struct event_base *base;
    struct conduit warden;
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

static void say(struct frame frame, const char *text)
{
    frame.bytes = text;
    frame.length = strlen(text);
    conduit_send(&self.warden, &frame);
}

static _Noreturn void fail(const struct error *error)
{
    say((struct frame){.type = FRAME_FAILED}, error->text);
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
        conduit_send(&self.warden, &(struct frame){.type = FRAME_ACTIVITY, .numbers = {active}});
        conduit_flush(&self.warden);
    }
}

static bool on_frame(UNUSED void *context, const struct frame *frame)
{
    if (frame->type == FRAME_SERVE) {
        door_open(self.base, self.setup);
    } else if (frame->type == FRAME_RETIRE) {
        if (!self.active)
            _exit(EXIT_SUCCESS);
        self.retired = true;
        door_close();
        connections_retire();
    } else {
        connections_obey(frame);
    }
    return true;
}

static void on_closed(UNUSED void *context, bool broke_rules)
{
    _exit(broke_rules ? EXIT_FAILURE : EXIT_SUCCESS);
}

/* Returns the bytes followed by a NUL, and closes `fd`. */
static char *read_sealed(int fd, size_t size)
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
    return (struct front_setup *)read_sealed(FRONT_FD_SETUP, (size_t)status.st_size);
}

static struct tls_file read_file(enum front_file which)
{
    const char *name = self.setup->files[which].name;
    size_t size = self.setup->files[which].size;
    if (!*name)
        return (struct tls_file){0};
    char *bytes = read_sealed(FRONT_FD_FILES + (int)which, size);
    return (struct tls_file){xstrdup(name), {.data = bytes, .length = size, .capacity = size + 1}};
}

/* Whoever started the warden may have left it descriptors that survive exec. */
static void close_from(int first)
{
#ifdef SYS_close_range
    if (syscall(SYS_close_range, first, ~0U, 0) == 0)
        return;
#endif
    for (long fd = first, end = sysconf(_SC_OPEN_MAX); fd < end; fd++)
        close((int)fd);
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
    close_from(FRONT_FD_SOCKETS + (int)self.setup->socket_count);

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
        .pushed_crl = read_file(FRONT_PUSHED_CRL),
    };
    /* Without a name, a CRL that could not be read would pass for "crl = none". */
    if (*self.setup->crl_problem.text && !files.crl.name)
        files.crl.name = xstrdup("the CRL");
    struct tls_credentials *credentials = tls_credentials_parse(&files, NULL, &error);
    tls_files_free(&files);
    if (!credentials || !tls_credentials_check_key(credentials, &error))
        fail(&error);

    if (*self.setup->crl_problem.text)
        tls_credentials_refuse_all(credentials, self.setup->crl_problem.text);
    if (!tls_credentials_check_crl(credentials, &error))
        say((struct frame){.type = FRAME_ERROR}, error.text);
    else if (!tls_credentials_check_own(credentials, TLS_SERVER, &error))
        say((struct frame){.type = FRAME_WARNING}, error.text);
    return credentials;
}

static int64_t since_1970(int64_t wall_ms)
{
    return wall_ms > 0 ? wall_ms : 0;
}

static void say_ready(struct tls_credentials *credentials)
{
    const struct tls_identity *identity = tls_credentials_identity(credentials);
    struct frame frame = {
        .type = FRAME_READY,
        .numbers = {since_1970(identity->expires_at),
                    since_1970(tls_credentials_crl_expires_at(credentials))},
    };
    frame_set_identity(&frame, identity);
    conduit_send(&self.warden, &frame);
}

static void judge_crl(struct tls_credentials *credentials)
{
    struct tls_file offered = read_file(FRONT_OFFERED_CRL);
    struct buffer merged = {0};
    struct error message;
    enum tls_offer verdict = tls_credentials_judge_crl(credentials, offered.bytes.data,
                                                       offered.bytes.length, &merged, &message);
    conduit_send_bytes(&self.warden, FRAME_CRL_PART, 0, merged.data, merged.length);
    say((struct frame){.type = FRAME_VERDICT, .numbers = {verdict}}, message.text);
    buffer_free(&merged);
    tls_file_free(&offered);
}

static void enter_confinement(void)
{
    struct error error;
    struct strlist warnings = {0};
    tls_prepare();
    if (!confine(self.setup->uid, self.setup->gid, &warnings, &error))
        fail(&error);
    for (size_t at = 0; at < warnings.count; at++)
        say((struct frame){.type = FRAME_WARNING}, warnings.items[at]);
    strlist_free(&warnings);
}

_Noreturn void front_main(const char *name)
{
    static const struct conduit_handler handler = {on_frame, on_closed};
    prctl(PR_SET_NAME, name, 0, 0, 0);
    self.setup = read_setup();
    detach();
    memory_prepare();
    self.base = event_base_new();
    if (!self.base)
        _exit(EXIT_FAILURE);
    conduit_open(&self.warden, self.base, FRONT_FD_CONDUIT, FRAME_FROM_WARDEN, &handler, NULL);
    enter_confinement();

    struct tls_credentials *credentials = load_credentials();
    if (strcmp(name, CHECKER_NAME) == 0) {
        if (*self.setup->files[FRONT_OFFERED_CRL].name)
            judge_crl(credentials);
        else
            say_ready(credentials);
        leave(EXIT_SUCCESS);
    }
    struct tls_endpoint *endpoint =
        tls_endpoint_new(credentials, TLS_SERVER, self.setup->session_lifetime_ms);
    connections_start(self.base, endpoint, &self.warden, on_activity);
    self.trim = evtimer_new(self.base, on_trim, NULL);
    memory_trim();
    say_ready(credentials);
    event_base_dispatch(self.base);
    _exit(EXIT_FAILURE);
}
