#include "common/tls/passphrase.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <termios.h>
#include <unistd.h>

/* Caught while the echo is off, so that none of them leaves the terminal that way. */
static const int signals[] = {SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGTSTP};
static volatile sig_atomic_t caught;

static void on_signal(int number)
{
    caught = number;
}

static bool read_line(int tty, char *passphrase, struct error *error)
{
    size_t length = 0;
    char byte = '\0';
    while (!caught && read(tty, &byte, 1) == 1 && byte != '\n')
        if (length++ < TLS_PASSPHRASE_SIZE - 1)
            passphrase[length - 1] = byte;
    if (length >= TLS_PASSPHRASE_SIZE)
        return error_set(error, "the passphrase is longer than %d bytes", TLS_PASSPHRASE_SIZE - 1);
    passphrase[length] = '\0';
    return (byte == '\n' && length) || error_set(error, "no passphrase was given");
}

static bool ask_quietly(int tty, const struct termios *normal, const char *key_file,
                        char *passphrase, struct error *error)
{
    struct sigaction before[COUNT_OF(signals)];
    caught = 0;
    for (size_t at = 0; at < COUNT_OF(signals); at++)
        sigaction(signals[at], &(struct sigaction){.sa_handler = on_signal}, &before[at]);
    struct termios quiet = *normal;
    quiet.c_lflag &= ~(tcflag_t)(ECHO | ECHONL);
    bool ok = tcsetattr(tty, TCSAFLUSH, &quiet) == 0 || error_errno(error, "/dev/tty");
    if (ok) {
        dprintf(tty, "Passphrase for %s: ", key_file);
        ok = read_line(tty, passphrase, error);
        tcsetattr(tty, TCSANOW, normal);
        dprintf(tty, "\n");
    }
    for (size_t at = 0; at < COUNT_OF(signals); at++)
        sigaction(signals[at], &before[at], NULL);
    if (caught)
        raise(caught);
    return ok;
}

bool passphrase_ask(const char *key_file, char *passphrase, struct error *error)
{
    int tty = open("/dev/tty", O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (tty < 0)
        return error_set(error, "%s has a passphrase, and there is no terminal to ask for it on",
                         key_file);
    struct termios normal;
    bool ok = tcgetattr(tty, &normal) == 0 || error_errno(error, "/dev/tty");
    if (ok) {
        do
            ok = ask_quietly(tty, &normal, key_file, passphrase, error);
        while (caught == SIGTSTP);
    }
    close(tty);
    return ok;
}
