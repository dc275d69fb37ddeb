#include "listener/confined/confined.h"

#include <fcntl.h>
#include <jansson.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "listener/confined/memory.h"
#include "listener/ipc/build_id.h"

struct confined confined;

void confined_leave(int status)
{
    while (confined.warden.out.length)
        event_base_loop(confined.base, EVLOOP_ONCE);
    _exit(status);
}

void confined_say(struct message message, const char *text)
{
    message.bytes = text;
    message.length = strlen(text);
    ipc_send(&confined.warden, &message);
}

void confined_fail(const struct error *error, bool files_at_fault)
{
    confined_say((struct message){.type = MESSAGE_FAILED, .numbers = {files_at_fault}},
                 error->text);
    confined_leave(EXIT_FAILURE);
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

struct tls_file confined_read_file(enum front_file which)
{
    const char *name = confined.setup->files[which].name;
    size_t size = confined.setup->files[which].size;
    if (!*name)
        return (struct tls_file){0};
    char *bytes = read_memfd(FRONT_FD_FILES + (int)which, size);
    return (struct tls_file){xstrdup(name), {.data = bytes, .length = size, .capacity = size + 1}};
}

/* With one in each directory the lists of both count, so an old one cannot undo a revocation. */
static struct tls_file read_pushed_crls(void)
{
    struct tls_file both[] = {confined_read_file(FRONT_PUSHED_CRL),
                              confined_read_file(FRONT_VOLATILE_CRL)};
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
    closefrom(FRONT_FD_HANDOVER(confined.setup) + confined.setup->has_handover);

    sigset_t none;
    sigemptyset(&none);
    signal(SIGHUP, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

struct tls_credentials *confined_credentials(void)
{
    const char *crl_problem = confined.setup->crl_problem.text;
    struct error error;
    struct tls_files files = {
        .ca = confined_read_file(FRONT_CA),
        .cert = confined_read_file(FRONT_CERT),
        .key = confined_read_file(FRONT_KEY),
        .crl = confined_read_file(FRONT_CRL),
        .pushed_crl = read_pushed_crls(),
        .leaf_only = confined.setup->leaf_only,
    };
    /* Without a name, a CRL that could not be read would pass for "crl = none". */
    if (*crl_problem && !files.crl.name)
        files.crl.name = xstrdup("the CRL");
    struct tls_credentials *credentials = tls_credentials_parse(&files, NULL, &error);
    tls_files_free(&files);
    if (!credentials || !tls_credentials_check_key(credentials, &error))
        confined_fail(&error, true);
    if (*crl_problem)
        tls_credentials_refuse_all(credentials, crl_problem);
    return credentials;
}

bool confined_check_build(const char *program, int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], FRONT_BUILD) == 0)
        return true;
    fprintf(stderr,
            "%s: this is build " FRONT_BUILD ", which only a roused of the same build can start\n",
            program);
    return false;
}

void confined_begin(const char *name, bool (*on_message)(void *, const struct message *))
{
    static struct ipc_handler handler = {.on_closed = on_closed};
    handler.on_message = on_message;
    prctl(PR_SET_NAME, name, 0, 0, 0);
    confined.setup = read_setup();
    detach();
    confined.base = memory_new_loop();
    if (!confined.base)
        _exit(EXIT_FAILURE);
    ipc_open(&confined.warden, confined.base, FRONT_FD_IPC, FROM_WARDEN, &handler, NULL);
}

void confined_enter_sandbox(struct confinement confinement)
{
    struct error error;
    struct strlist warnings = {0};
    tls_prepare();
    json_object_seed(0); /* it reads /dev/urandom */
    confinement.uid = confined.setup->uid;
    confinement.gid = confined.setup->gid;
    if (!sandbox_enter(&confinement, &warnings, &error))
        confined_fail(&error, false);
    for (size_t at = 0; at < warnings.count; at++)
        confined_say((struct message){.type = MESSAGE_WARNING}, warnings.items[at]);
    strlist_free(&warnings);
}
