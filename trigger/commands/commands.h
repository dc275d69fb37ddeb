/* What each row of the command table does. All return the exit status. */
#pragma once

struct tool;

/* start.c */
int command_run(struct tool *tool);
int command_do(struct tool *tool);
/* kick.c */
int command_kick(struct tool *tool);
/* ask.c */
int command_ping(struct tool *tool);
int command_status(struct tool *tool);
int command_facts(struct tool *tool);
int command_actions(struct tool *tool);
int command_whoami(struct tool *tool);
int command_push_crl(struct tool *tool);
/* local.c */
int command_list(struct tool *tool);
int command_jobs(struct tool *tool);
int command_doctor(struct tool *tool);
int command_help(struct tool *tool);
/* revisit.c */
int command_show(struct tool *tool);
int command_cancel(struct tool *tool);
/* retry.c */
int command_retry(struct tool *tool);
/* hold.c */
int command_hold(struct tool *tool);
int command_release(struct tool *tool);
