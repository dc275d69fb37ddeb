/* rouse, the admin's tool: reads the command line, and hands over to a row of the command table. */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "build_settings.h"
#include "common/protocol/wire.h"
#include "common/tls/mbed.h"
#include "trigger/cli/help.h"
#include "trigger/commands/commands.h"
#include "trigger/process/background.h"

static int print_version(void)
{
    struct buffer text = {0};
    buffer_printf(&text, "rouse %s (protocol %d, %s)\n", ROUSE_VERSION, WIRE_VERSION,
                  mbed_version());
    console_flush(OUTPUT_STDOUT, &text);
    return STATUS_GOOD;
}

static int dispatch(struct tool *tool, char **argv)
{
    struct options *options = &tool->options;
    struct error error;
    if (strcmp(basename(argv[0]), "puppetrun") == 0)
        options->command = command_find(command_table, "kick", &error);
    if (!options_parse(options, argv + 1, &error)) {
        tool_refuse(&error);
        console_note("see \"rouse %s%s--help\"", options->command ? options->command->name : "",
                     options->command ? " " : "");
        return STATUS_NOTHING_SENT;
    }
    if (option_given(options, FLAG_VERSION))
        return print_version();
    if (option_given(options, FLAG_HELP)) {
        help_print(OUTPUT_STDOUT, command_table, options->command);
        return STATUS_GOOD;
    }
    if (!options->command) {
        help_print(OUTPUT_STDERR, command_table, NULL);
        return STATUS_NOTHING_SENT;
    }
    if (option_given(options, FLAG_DETACH) && !background_prepare(&error))
        return tool_refuse(&error);
    if (!options->command->own_config && !tool_configure(tool, &error))
        return tool_refuse(&error);
    return options->command->perform(tool);
}

/* A closed descriptor would be reused for a socket or the record, and printed to. */
static bool keep_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return false;
    return true;
}

int main(int argc, char **argv)
{
    if (argc < 1 || !keep_standard_descriptors())
        return STATUS_NOTHING_SENT;
    signal(SIGPIPE, SIG_IGN);
    struct tool tool = {.options.table = command_table};
    int status = STATUS_GOOD;
    /* These two are for the build and for the shell, and not for people. */
    if (argc == 2 && strcmp(argv[1], "__manual") == 0)
        help_print_manual(command_table);
    else if (argc > 2 && strcmp(argv[1], "__complete") == 0)
        complete_print(&tool, argv + 2, (size_t)argc - 2);
    else
        status = dispatch(&tool, argv);
    /* After a hold's command, the status is that command's. */
    if (status == STATUS_GOOD && console_lost_output() && !tool.options.program.count)
        status = STATUS_NOT_GOOD;
    tool_free(&tool);
    return status;
}
