/*
 * Linked into a roused that is built with ASan. Unlike glibc's, the allocator of gcc 12's ASan
 * takes no locks around fork(), so a keeper hangs if a worker was inside it just then. This holds
 * each fork back until the other threads rest. One that is stuck on a disk rests too.
 */
#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool is_running(long thread)
{
    char path[64];
    char text[128] = "";
    snprintf(path, sizeof path, "/proc/self/task/%ld/stat", thread);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool running = read(fd, text, sizeof text - 1) > 0 && strstr(text, ") R ");
    close(fd);
    return running;
}

static bool another_is_running(void)
{
    DIR *threads = opendir("/proc/self/task");
    if (!threads)
        return false;
    bool found = false;
    for (const struct dirent *entry; !found && (entry = readdir(threads));) {
        long thread = strtol(entry->d_name, NULL, 10);
        found = thread && thread != gettid() && is_running(thread);
    }
    closedir(threads);
    return found;
}

/* Twice in a row, since a thread also pauses for a moment at a page fault or a lock. */
static void wait_for_rest(void)
{
    for (int calm = 0; calm < 2; usleep(100))
        calm = another_is_running() ? 0 : calm + 1;
}

__attribute__((constructor)) static void set_up(void)
{
    pthread_atfork(wait_for_rest, NULL, NULL);
}
