/* The table of commands, and what each row does. All commands return the exit status. */
#pragma once

#include "trigger/cli/tool.h"

/* Ends with {0}. */
extern const struct command command_table[];

/* run.c */
int command_run(struct tool *tool);
int command_do(struct tool *tool);
int command_kick(struct tool *tool);
/* apply.c */
int command_apply(struct tool *tool);
/* ask.c */
int command_ping(struct tool *tool);
int command_status(struct tool *tool);
int command_facts(struct tool *tool);
int command_actions(struct tool *tool);
int command_whoami(struct tool *tool);
int command_push_crl(struct tool *tool);
/* Sends that file to the tool's hosts, and frees the request. */
int push_crl(struct tool *tool, struct request *request, const char *path);
/* local.c */
int command_list(struct tool *tool);
int command_jobs(struct tool *tool);
int command_help(struct tool *tool);
/* revisit.c */
int command_show(struct tool *tool);
int command_cancel(struct tool *tool);
/* retry.c */
int command_retry(struct tool *tool);
/* resume.c */
int command_pause(struct tool *tool);
int command_resume(struct tool *tool);
/* hold.c */
int command_hold(struct tool *tool);
int command_release(struct tool *tool);
/* cancel_by.c */
int command_cancel_by(struct tool *tool);
/* disable.c */
int command_disable(struct tool *tool);
int command_enable(struct tool *tool);
/* log.c */
int command_log(struct tool *tool);
/* enrol.c */
int command_enrol(struct tool *tool);
/* broker_config.c */
int command_broker_config(struct tool *tool);
/* doctor.c */
int command_doctor(struct tool *tool);

/*
 * For the shell. `words` follow the program's name, and the last is the one being typed. Prints a
 * candidate a line, or ":files" or ":commands" for the shell to find those itself.
 */
void complete_print(struct tool *tool, char **words, size_t count);
