/* rouse-ca's command line. Commands and flags are tables, and the help is made from them. */
#include <getopt.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#include "build_settings.h"
#include "certs/commands.h"
#include "certs/store.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "common/base/words.h"
#include "common/tls/mbed.h"

enum command_bit {
    INIT = 1 << 0,
    ISSUE = 1 << 1,
    REQUEST = 1 << 2,
    SIGN = 1 << 3,
    REVOKE = 1 << 4,
    CRL = 1 << 5,
    LIST = 1 << 6,
    ANY = (1 << 7) - 1,
};

static const struct command {
    const char *name;
    unsigned bit;
    command_function *run;
    const char *operands;
    size_t least, most;
    const char *summary;
    const char *examples;
} commands[] = {
    {"init", INIT, command_init, "", 0, 0, "make a new CA",
     "  rouse-ca init\n"
     "  rouse-ca -d /srv/rouse-ca init --name 'Example operations CA'\n"},
    {"issue", ISSUE, command_issue, " --node|--admin NAME...", 1, SIZE_MAX,
     "make NAME.key and its certificate NAME.pem",
     "  rouse-ca issue --node web01.example.com web02.example.com\n"
     "  rouse-ca issue --node db01.example.com --san 192.0.2.21\n"
     "  rouse-ca issue --dual-use kiosk01.example.com\n"
     "  rouse-ca issue --admin alice --role operator --days 365\n"},
    {"request", REQUEST, command_request, " NAME", 1, 1,
     "make NAME.key and a request NAME.csr, on the machine that will keep the key",
     "  rouse-ca request bob\n"
     "  rouse-ca request web03.example.com --san 192.0.2.13\n"},
    {"sign", SIGN, command_sign, " --node|--admin FILE...", 1, SIZE_MAX,
     "turn a request into a certificate NAME.pem",
     "  rouse-ca sign --admin bob.csr\n"
     "  rouse-ca sign --node web03.example.com.csr --accept-sans\n"},
    {"revoke", REVOKE, command_revoke, " NAME...", 0, SIZE_MAX,
     "take back every certificate of a name, and write a new CRL",
     "  rouse-ca revoke bob\n"
     "  rouse-ca revoke --serial 5D1C7A0E9B3F42D68C21E07F4A9B6C35\n"},
    {"crl", CRL, command_crl, "", 0, 0, "write a fresh CRL",
     "  rouse-ca crl\n"
     "  rouse-ca crl --days 90\n"},
    {"list", LIST, command_list, "", 0, 0, "show every certificate that the CA has issued",
     "  rouse-ca list\n"
     "  rouse-ca list --json\n"},
};

enum flag_type {
    FLAG_SWITCH,
    FLAG_TEXT,
    FLAG_LIST,
    FLAG_DAYS,
    FLAG_BITS,
};

#define AT(member) offsetof(struct options, member)

static const struct flag {
    const char *name;
    const char *value;
    enum flag_type type;
    unsigned commands;
    size_t offset;
    const char *help;
} flags[] = {
    {"--node", "", FLAG_SWITCH, ISSUE | SIGN, AT(node), "for roused: a server certificate"},
    {"--admin", "", FLAG_SWITCH, ISSUE | SIGN, AT(admin), "for rouse: a client certificate"},
    {"--dual-use", "", FLAG_SWITCH, ISSUE | SIGN, AT(dual_use),
     "both in one, for a node that dials a broker or triggers others"},
    {"--name", " TEXT", FLAG_TEXT, INIT, AT(name), "the CA's name (default: one with the date)"},
    {"--san", " NAME", FLAG_LIST, ISSUE | REQUEST | SIGN, AT(alt_names),
     "another name or address of the node; may be repeated"},
    {"--accept-sans", "", FLAG_SWITCH, SIGN, AT(accept_sans),
     "grant the other names that the request asks for"},
    {"--role", " ROLE", FLAG_TEXT, ISSUE | SIGN, AT(role), "a pp_auth_role, for the ACL"},
    {"--no-role", "", FLAG_SWITCH, ISSUE | SIGN, AT(no_role), "drop the role in a renewal"},
    {"--serial", " HEX", FLAG_LIST, REVOKE, AT(serials), "one certificate; may be repeated"},
    {"--days", " N", FLAG_DAYS, INIT, AT(days), "how long the CA lasts (default 3650)"},
    {"--days", " N", FLAG_DAYS, ISSUE | SIGN, AT(days), "how long it lasts (default 1825)"},
    {"--days", " N", FLAG_DAYS, CRL, AT(days),
     "how long this and later CRLs last (default: as long as the CA)"},
    {"--rsa", " BITS", FLAG_BITS, INIT | ISSUE | REQUEST, AT(rsa_bits),
     "an RSA key of 2048, 3072 or 4096 bits instead of P-256"},
    {"--out", " DIR", FLAG_TEXT, ISSUE | REQUEST | SIGN, AT(out),
     "where the files go (default: here)"},
    {"--force", "", FLAG_SWITCH, ISSUE | SIGN, AT(force),
     "renew a name, with its SANs and role, and replace files"},
    {"--force", "", FLAG_SWITCH, REQUEST, AT(force), "replace files"},
    {"--json", "", FLAG_SWITCH, LIST, AT(json), "one JSON object a line"},
    {"--dir", " DIR", FLAG_TEXT, ANY, AT(directory),
     "or -d: the CA's directory (default: $ROUSE_CA_DIR, else ./rouse-ca)"},
};

static void print_help(const struct command *command)
{
    if (!command) {
        puts("Usage: rouse-ca [-d DIR] COMMAND [OPTION]...\n\n"
             "A small certificate authority for sites that have no Puppet CA.\n\nCommands:");
        for (size_t i = 0; i < COUNT_OF(commands); i++)
            printf("  %-9s %s\n", commands[i].name, commands[i].summary);
    } else {
        printf("Usage: rouse-ca %s%s [OPTION]...\n\n%c%s.\n", command->name, command->operands,
               command->summary[0] - 'a' + 'A', command->summary + 1);
    }
    puts("\nOptions:");
    for (const struct flag *flag = flags; flag < flags + COUNT_OF(flags); flag++)
        if (command ? flag->commands & command->bit : flag->commands == ANY)
            printf("  %s%-*s %s\n", flag->name, 14 - (int)strlen(flag->name), flag->value,
                   flag->help);
    if (!command)
        puts(
            "  --help         after a command: its options and examples\n"
            "  --version      the versions of rouse-ca and of mbedTLS\n\n"
            "Exit status is 0 on success, 1 on failure and 2 after a mistake in the command line.");
    printf("\nExamples:\n%s", command ? command->examples
                                      : "  rouse-ca init\n"
                                        "  rouse-ca issue --node web01.example.com\n"
                                        "  rouse-ca issue --admin alice\n"
                                        "  rouse-ca revoke alice\n");
}

struct parser {
    const struct command *command;
    struct options options;
    bool help, version;
};

static bool take_command(struct parser *parser, const char *word, struct error *error)
{
    struct suggestion suggestion = {.word = word};
    if (strcmp(word, "help") == 0)
        return parser->help = true;
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(commands[i].name, word) == 0)
            parser->command = &commands[i];
        text_suggest(&suggestion, commands[i].name);
    }
    return parser->command || error_set(error, "unknown command \"%s\"%s", word, suggestion.text);
}

static bool set_option(const struct flag *flag, const char *value, struct options *options,
                       struct error *error)
{
    void *target = (char *)options + flag->offset;
    if (flag->type == FLAG_LIST)
        return words_split_list(value, target, error);
    if (flag->type == FLAG_TEXT ? *(const char **)target != NULL : *(int64_t *)target != 0)
        return error_set(error, "it is given twice");
    if (flag->type == FLAG_TEXT) {
        *(const char **)target = value;
        return true;
    }
    if (flag->type == FLAG_DAYS)
        return units_number(value, 1, STORE_DAYS_MAX, target, error);
    return (units_number(value, MBED_RSA_BITS_MIN, 4096, target, error) &&
            *(int64_t *)target % 1024 == 0) ||
           error_set(error, "choose 2048, 3072 or 4096, not \"%s\"", value);
}

static const struct flag *find_flag(const struct command *command, const char *name,
                                    struct error *error)
{
    struct suggestion suggestion = {.word = name};
    bool known = false;
    for (const struct flag *flag = flags; flag < flags + COUNT_OF(flags); flag++) {
        bool applies = command ? flag->commands & command->bit : flag->commands == ANY;
        bool same = strcmp(flag->name, strcmp(name, "-d") == 0 ? "--dir" : name) == 0;
        if (applies && same)
            return flag;
        known |= same;
        if (applies)
            text_suggest(&suggestion, flag->name);
    }
    if (known && command)
        error_set(error, "%s does not go with \"%s\"", name, command->name);
    else if (known)
        error_set(error, "%s belongs after the command", name);
    else
        error_set(error, "unknown option \"%s\"%s", name, suggestion.text);
    return NULL;
}

/*
 * `word` is the option as typed, and `value` what getopt_long() found for it. The name is looked up
 * again: what it means depends on the command, and an abbreviation could come to mean another.
 */
static bool take_flag(struct parser *parser, const char *word, const char *value,
                      struct error *error)
{
    char name[64];
    int length = text_starts(word, "-d") ? 2 : (int)strcspn(word, "=");
    snprintf(name, sizeof name, "%.*s", length, word);
    const struct flag *flag = find_flag(parser->command, name, error);
    if (!flag)
        return false;
    bool attached = word[length];
    if (flag->type == FLAG_SWITCH) {
        *(bool *)((char *)&parser->options + flag->offset) = true;
        return !attached || error_set(error, "%s takes no value", name);
    }
    if (word[length] == '=')
        value = word + length + 1; /* also for -d=DIR, where getopt_long() keeps the "=" */
    if (!value || !*value || (!attached && text_starts(value, "--")))
        return error_set(error, "%s needs a value: %s%s", name, name, flag->value);
    return set_option(flag, value, &parser->options, error) ||
           error_set(error, "%s: %s", name, error->text);
}

static bool take_operand(struct parser *parser, const char *word, struct error *error)
{
    if (!parser->command)
        return take_command(parser, word, error);
    strlist_add(&parser->options.operands, word);
    return true;
}

static bool parse(struct parser *parser, int argc, char **argv, struct error *error)
{
    enum {
        OPERAND = 1,
        VERSION = 'V',
        FLAG = 'F'
    };
    struct option known[COUNT_OF(flags) + 3] = {{"help", no_argument, NULL, 'h'},
                                                {"version", no_argument, NULL, VERSION}};
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        known[i + 2] = (struct option){
            flags[i].name + strlen("--"),
            flags[i].type == FLAG_SWITCH ? no_argument : required_argument, NULL, FLAG};
    bool ok = true;
    while (ok && optind < argc) {
        const char *word = argv[optind];
        int found = getopt_long(argc, argv, "-:hd:", known, NULL);
        if (found == -1)
            break;
        if (found == OPERAND)
            ok = take_operand(parser, optarg, error);
        else if (found == 'h')
            parser->help = true;
        else if (found == VERSION)
            parser->version = true;
        else
            ok = take_flag(parser, word, optarg, error);
    }
    while (ok && optind < argc) /* after "--" */
        ok = take_operand(parser, argv[optind++], error);
    return ok;
}

static enum status run(struct parser *parser, struct error *error)
{
    const struct command *command = parser->command;
    struct options *options = &parser->options;
    if (parser->help)
        print_help(command);
    else if (parser->version)
        printf("rouse-ca %s (%s)\n", ROUSE_VERSION, mbed_version());
    if (parser->help || parser->version)
        return STATUS_OK;
    if (!command)
        error_set(error, "give a command: init, issue, request, sign, revoke, crl or list");
    else if (options->operands.count > command->most)
        error_set(error, "unexpected \"%s\"", options->operands.items[command->most]);
    else if (options->operands.count < command->least)
        error_set(error, "something is missing: rouse-ca %s%s", command->name, command->operands);
    else {
        const char *usual = getenv("ROUSE_CA_DIR");
        if (!options->directory)
            options->directory = usual && *usual ? usual : "rouse-ca";
        if (!options->out)
            options->out = ".";
        mbed_prepare();
        return command->run(options, error);
    }
    return STATUS_USAGE;
}

int main(int argc, char **argv)
{
#ifndef __SANITIZE_ADDRESS__ /* the leak checker needs to trace its own process */
    prctl(PR_SET_DUMPABLE, 0);
#endif
    struct parser parser = {0};
    struct error error;
    enum status status = parse(&parser, argc, argv, &error) ? run(&parser, &error) : STATUS_USAGE;
    if (status == STATUS_OK && (fflush(stdout) != 0 || ferror(stdout))) {
        error_errno(&error, "cannot write to standard output");
        status = STATUS_FAILED;
    }
    if (status != STATUS_OK) {
        struct buffer text = {0};
        text_escape(&text, error.text, strlen(error.text), "");
        fprintf(stderr, "rouse-ca: %s\n", buffer_text(&text));
        buffer_free(&text);
    }
    if (status == STATUS_USAGE)
        fprintf(stderr, "See \"rouse-ca %s%s--help\".\n",
                parser.command ? parser.command->name : "", parser.command ? " " : "");
    strlist_free(&parser.options.operands);
    strlist_free(&parser.options.alt_names);
    strlist_free(&parser.options.serials);
    return (int)status;
}
