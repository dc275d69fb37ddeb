/* roused: the command line. */
#include <fcntl.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "build_settings.h"
#include "common/base/text.h"
#include "listener/ctl/check.h"
#include "listener/ctl/local.h"
#include "listener/root/config/config.h"
#include "listener/root/fronts/child.h"
#include "listener/root/serve/warden.h"

#define DEFAULT_CONFIG ROUSE_SYSCONFDIR "/roused.conf"

static const char help[] =
    "Usage: roused [-c FILE] [MODE]\n"
    "Starts a convergence run or an action when an allowed caller asks over mutual TLS.\n"
    "With no mode it serves in the foreground, and logs to standard error.\n"
    "\n"
    "Modes:\n"
    "  --check                  test the whole configuration; exit 0, or 2\n"
    "  --check-acl FILE         test one ACL file alone\n"
    "  --check-actions FILE     test one file for actions.d alone\n"
    "  --explain CALLER ACTION [name=value]...\n"
    "                           show the ACL's verdict and its line; exit 0 allow, 1 deny\n"
    "  --request ACTION [name=value]...\n"
    "                           ask the local listener, as root or its owner; do not wait\n"
    "  --recover                wake a listener under inetd if it has a hold or open jobs\n"
    "\n"
    "Options:\n"
    "  -c, --config FILE        instead of " DEFAULT_CONFIG "\n"
    "  --groups LIST            with --explain: as if the node were in these groups\n"
    "  --role ROLE              with --explain: the caller's pp_auth_role\n"
    "  --from ADDRESS           with --explain: the caller's address, or \"broker\"\n"
    "  --in TIME                with --request: start after this long\n"
    "  --reason TEXT            with --request: for the audit log\n"
    "  -h, --help               show this text\n"
    "  --version                show the version and the TLS library\n"
    "\n"
    "Examples:\n"
    "  roused --check\n"
    "  roused --explain alice service name=nginx op=restart --groups web\n"
    "  roused --request run --in 5m\n";

enum flag {
    MODE_SERVE,
    MODE_CHECK,
    MODE_CHECK_ACL,
    MODE_CHECK_ACTIONS,
    MODE_EXPLAIN,
    MODE_REQUEST,
    MODE_RECOVER,
    FLAG_GROUPS,
    FLAG_ROLE,
    FLAG_FROM,
    FLAG_IN,
    FLAG_REASON,
    FLAG_VERSION,
    FLAG_COUNT,
};

static const struct option options[] = {
    {"check", no_argument, NULL, MODE_CHECK},
    {"check-acl", required_argument, NULL, MODE_CHECK_ACL},
    {"check-actions", required_argument, NULL, MODE_CHECK_ACTIONS},
    {"explain", no_argument, NULL, MODE_EXPLAIN},
    {"request", no_argument, NULL, MODE_REQUEST},
    {"recover", no_argument, NULL, MODE_RECOVER},
    {"groups", required_argument, NULL, FLAG_GROUPS},
    {"role", required_argument, NULL, FLAG_ROLE},
    {"from", required_argument, NULL, FLAG_FROM},
    {"in", required_argument, NULL, FLAG_IN},
    {"reason", required_argument, NULL, FLAG_REASON},
    {"version", no_argument, NULL, FLAG_VERSION},
    {"config", required_argument, NULL, 'c'},
    {"help", no_argument, NULL, 'h'},
    {0},
};

struct command_line {
    enum flag mode;
    const char *config;
    const char *values[FLAG_COUNT];
    char **words;
    int word_count;
};

__attribute__((noreturn)) static void misuse(const char *first, const char *second)
{
    fprintf(stderr, "roused: %s%s\nTry \"roused --help\".\n", first, second);
    exit(EXIT_BROKEN);
}

__attribute__((noreturn)) static void unknown_option(const char *word)
{
    struct suggestion suggestion = {.word = word};
    for (const struct option *option = options; option->name; option++) {
        char spelled[32];
        snprintf(spelled, sizeof spelled, "--%s", option->name);
        text_suggest(&suggestion, spelled);
    }
    struct error error;
    error_set(&error, "unknown option \"%s\"", word);
    misuse(error.text, suggestion.text);
}

/* The front answers, since only it has a TLS library. */
__attribute__((noreturn)) static void show_version(void)
{
    struct error error;
    launcher_print_version(&error);
    puts("roused " ROUSE_VERSION);
    fprintf(stderr, "roused: %s\n", error.text);
    exit(EXIT_BROKEN);
}

static void take_option(struct command_line *line, int flag, const char *word)
{
    if (flag == 'h') {
        fputs(help, stdout);
        exit(EXIT_SUCCESS);
    } else if (flag == FLAG_VERSION) {
        show_version();
    } else if (flag == ':') {
        misuse(word, " needs a value");
    } else if (flag == '?') {
        unknown_option(word);
    } else if (flag == 'c') {
        line->config = optarg;
        return;
    } else if (flag <= MODE_RECOVER) {
        if (line->mode != MODE_SERVE)
            misuse("give only one mode", "");
        line->mode = (enum flag)flag;
    }
    line->values[flag] = optarg;
}

static struct command_line parse(int argc, char **argv)
{
    struct command_line line = {.config = DEFAULT_CONFIG};
    for (int flag; (flag = getopt_long(argc, argv, ":c:h", options, NULL)) != -1;)
        take_option(&line, flag, argv[optind - 1]);
    line.words = argv + optind;
    line.word_count = argc - optind;

    const char **values = line.values;
    if (line.mode != MODE_EXPLAIN &&
        (values[FLAG_GROUPS] || values[FLAG_ROLE] || values[FLAG_FROM]))
        misuse("--groups, --role and --from go with --explain", "");
    if (line.mode != MODE_REQUEST && (values[FLAG_IN] || values[FLAG_REASON]))
        misuse("--in and --reason go with --request", "");
    if (line.mode == MODE_EXPLAIN && line.word_count < 2)
        misuse("--explain needs a caller and an action", "");
    if (line.mode == MODE_REQUEST && line.word_count < 1)
        misuse("--request needs an action, such as run", "");
    if (line.mode != MODE_EXPLAIN && line.mode != MODE_REQUEST && line.word_count)
        misuse("unexpected argument ", line.words[0]);
    return line;
}

/* Otherwise a record could be opened as descriptor 2, and be logged into. */
static void fill_standard_descriptors(void)
{
    int fd;
    while ((fd = open("/dev/null", O_RDWR)) >= 0 && fd <= STDERR_FILENO)
        continue;
    if (fd >= 0)
        close(fd);
}

int main(int argc, char **argv)
{
    fill_standard_descriptors();
    struct command_line line = parse(argc, argv);
    switch (line.mode) {
    case MODE_CHECK:
        return check_config(line.config);
    case MODE_CHECK_ACL:
        return check_acl_file(line.values[MODE_CHECK_ACL]);
    case MODE_CHECK_ACTIONS:
        return check_action_file(line.values[MODE_CHECK_ACTIONS]);
    case MODE_EXPLAIN:
        return check_explain(line.config, &(struct explain_question){
                                              .groups = line.values[FLAG_GROUPS],
                                              .role = line.values[FLAG_ROLE],
                                              .address = line.values[FLAG_FROM],
                                              .words = line.words,
                                              .word_count = line.word_count,
                                          });
    case MODE_REQUEST:
        return local_request(line.config, &(struct local_order){
                                              .delay = line.values[FLAG_IN],
                                              .reason = line.values[FLAG_REASON],
                                              .words = line.words,
                                              .word_count = line.word_count,
                                          });
    case MODE_RECOVER:
        return local_recover(line.config);
    default:
        return warden_serve(line.config);
    }
}
