#include "listener/sandbox/sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "listener/ipc/setup.h"

/* Nothing can be made in a directory that has been removed, and nothing is left to clean up. */
static int open_removed_directory(void)
{
    /* Memory first: it has room for an empty directory when the disks are full or read-only. */
    static const char *const places[] = {"/dev/shm", "/run", "/dev", "/tmp"};
    for (size_t at = 0; at < COUNT_OF(places); at++) {
        char path[64];
        snprintf(path, sizeof path, "%s/.roused-XXXXXX", places[at]);
        if (!mkdtemp(path))
            continue;
        int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (rmdir(path) == 0 && fd >= 0)
            return fd;
        if (fd >= 0)
            close(fd);
    }
    return -1;
}

static bool enter_empty_root(struct error *error)
{
    int fd = open_removed_directory();
    bool ok = fd >= 0 && fchdir(fd) == 0 && chroot(".") == 0;
    if (!ok)
        error_errno(error, "runs without an empty root directory");
    if (fd >= 0)
        close(fd);
    return ok;
}

static bool empty_bounding_set(struct error *error)
{
    for (unsigned long capability = 0; prctl(PR_CAPBSET_READ, capability, 0, 0, 0) >= 0;
         capability++)
        if (prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) != 0)
            return error_errno(error, "keeps its capability bounding set");
    return true;
}

static void warn(const struct confinement *confinement, struct strlist *warnings, const char *lack)
{
    strlist_take(warnings, xasprintf("%s %s", confinement->name, lack));
}

static bool leave_root(const struct confinement *confinement, struct strlist *warnings,
                       struct error *error)
{
    uid_t uid = confinement->uid;
    gid_t gid = confinement->gid;
    if (confinement->calls != CALLS_ANY && !enter_empty_root(error))
        warn(confinement, warnings, error->text);
    if (!empty_bounding_set(error))
        warn(confinement, warnings, error->text);
    if (uid == 0) {
        warn(confinement, warnings, "runs as root, because \"user\" says so");
        return true;
    }
    if (setgroups(0, NULL) != 0 || setresgid(gid, gid, gid) != 0 || setresuid(uid, uid, uid) != 0)
        return error_errno(error, "%s cannot become user %u", confinement->name, (unsigned)uid);
    return true;
}

/* Even when not root: a user can be granted some, and securebits keep them across setresuid(). */
static bool drop_capabilities(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {{0}};
    return syscall(SYS_capset, &header, none) == 0;
}

/* Sets both limits to `wanted`, or to the hard limit if that is lower. */
static void set_limit(int resource, rlim_t wanted)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) != 0)
        return;
    limit.rlim_cur = limit.rlim_max = wanted < limit.rlim_max ? wanted : limit.rlim_max;
    setrlimit(resource, &limit);
}

bool sandbox_enter(const struct confinement *confinement, struct strlist *warnings,
                   struct error *error)
{
    if (chdir("/") != 0)
        return error_errno(error, "%s cannot enter /", confinement->name);
    if (geteuid() == 0 && !leave_root(confinement, warnings, error))
        return false;

    set_limit(RLIMIT_NOFILE, confinement->descriptors_max);
    set_limit(RLIMIT_CORE, 0);
    set_limit(RLIMIT_NPROC, 0);
    /* Like the warden it may be exempt from the OOM killer, so it must not grow without end. */
    if (!BUILT_WITH_ASAN)
        set_limit(RLIMIT_DATA, confinement->memory_max);

    if (!drop_capabilities() || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) != 0)
        return error_errno(error, "%s cannot give up its privileges", confinement->name);
    /* After the change of user, which clears it. An earlier death shows as end of file. */
    prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
    if (confinement->calls != CALLS_ANY && !seccomp_install(confinement->calls, error))
        warn(confinement, warnings, error->text);
    return true;
}

void sandbox_send(const char *bytes, size_t length)
{
    for (size_t at = 0; at < length;) {
        ssize_t sent = send(STDOUT_FILENO, bytes + at, length - at, MSG_NOSIGNAL);
        if (sent < 0)
            _exit(EXIT_FAILURE);
        at += (size_t)sent;
    }
}
