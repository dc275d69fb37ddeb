/* Every subcommand. Dispatch, help, completion and the manual read this table. */
#include "trigger/cli/flags.h"
#include "trigger/commands/commands.h"

#define ALWAYS FLAG(CONFIG), FLAG(HELP), FLAG(VERSION)
#define SELECTING ALWAYS, FLAG(QUERY), FLAG(INVENTORY), FLAG(EXCLUDE)
#define CONNECTING SELECTING, FLAG(PROXY), FLAG(VIA), FLAG(CONNECT_TIMEOUT)
#define REPORTING CONNECTING, FLAG(TIMEOUT), FLAG(JSON)
#define ASKING REPORTING, FLAG(PARALLEL), FLAG(WHERE), FLAG(REASON)
#define CHANGING ASKING, FLAG(DRY_RUN), FLAG(YES)
#define OUTPUT FLAG(STREAM), FLAG(OUTDIR)
#define RESULTS OUTPUT, FLAG(BY_HOST), FLAG(REPORT), FLAG(DETAILED_EXIT)
#define PATIENT FLAG(ALLOW_DOWN), FLAG(KEEP_TRYING)
#define GATED                                                                                      \
    FLAG(BEFORE), FLAG(AFTER), FLAG(HOOK_TIMEOUT), FLAG(CHECK), FLAG(CHECK_FOR), FLAG(CONFIRM)
#define ROLLING                                                                                    \
    RESULTS, PATIENT, GATED, FLAG(BATCH), FLAG(BATCH_WAIT), FLAG(CANARY), FLAG(MAX_FAIL),          \
        FLAG(QUORUM), FLAG(DETACH)
#define PACED CHANGING, ROLLING
#define STARTING PACED, FLAG(NO_WAIT), FLAG(IN), FLAG(SPLAY)

const struct command command_table[] = {
    {
        "run",
        "TARGET...",
        "make hosts converge now",
        "Each host does one convergence run, ten hosts at a time. A host that is running already "
        "finishes first and then runs again.",
        {"rouse run @web", "rouse run 'web[01-40]' --canary 1 --max-fail 10%",
         "rouse run @db --noop --diff --tag postgres", "rouse run @all --splay 10m"},
        {STARTING, FLAG(NOOP), FLAG(NO_NOOP), FLAG(DIFF), FLAG(TAG), FLAG(SKIP_TAG),
         FLAG(ENVIRONMENT), FLAG(IGNORESCHEDULES), FLAG(UNTIL_STABLE)},
        .paced = true,
        .perform = command_run,
    },
    {
        "apply",
        "JOB [TARGET...]",
        "converge where a preview found something",
        "JOB is a run with --noop. Its hosts that have changes pending converge, with its tags and "
        "environment. A host fails if a resource changes that its preview did not list; that is "
        "found out afterwards, so use a canary. A host whose preview failed or was cut is skipped.",
        {"rouse apply last --canary 1", "rouse apply last -x web17 --report applied.md"},
        {PACED, FLAG(NO_NOOP), FLAG(DIFF)},
        OPERAND_JOB,
        .paced = true,
        .perform = command_apply,
    },
    {
        "do",
        "ACTION [name=value]... TARGET...",
        "run a named action on hosts",
        "A word that starts with a name and an equals sign is a parameter, wherever it stands; any "
        "other is a target. A dangerous action sets its own pace, which only --parallel and "
        "--max-fail override; a reboot needs --wait-back to keep it. On a terminal it asks before "
        "acting on more than ten hosts.",
        {"rouse do service name=nscd op=restart @all",
         "rouse do reboot @db --wait-back --reason 'new kernel'"},
        {STARTING, FLAG(DIFF), FLAG(WAIT_BACK)},
        OPERAND_ACTION,
        .paced = true,
        .perform = command_do,
    },
    {
        "ping",
        "TARGET...",
        "check that hosts answer and let you in",
        NULL,
        {"rouse ping @all", "rouse ping @all --where os=debian"},
        {ASKING},
        .perform = command_ping,
    },
    {
        "status",
        "TARGET...",
        "show what hosts are doing",
        "A row for each host: idle, running, held or disabled; the last run; the days until its "
        "certificate and its CRL expire; its version and groups. Below come the jobs that run or "
        "wait, with their ids, and any configuration file that is broken.",
        {"rouse status @web"},
        {ASKING},
        .perform = command_status,
    },
    {
        "facts",
        "TARGET...",
        "show facts about hosts",
        NULL,
        {"rouse facts web01", "rouse facts @all --fact kernel --fact load1"},
        {ASKING, FLAG(FACT)},
        .perform = command_facts,
    },
    {
        "actions",
        "TARGET...",
        "list what you may do on hosts",
        NULL,
        {"rouse actions web01"},
        {ASKING},
        .perform = command_actions,
    },
    {
        "list",
        "TARGET...",
        "print the names that targets stand for",
        "One name a line. No node is contacted, unless for @online.",
        {"rouse list '@web&@prod' -x web07", "rouse list --groups"},
        {SELECTING, FLAG(JSON), FLAG(GROUPS)},
        .perform = command_list,
    },
    {
        "jobs",
        "[COUNT]",
        "list your recent jobs",
        "The last 20, or COUNT. The newest comes last, with its outcomes as last recorded. No node "
        "is contacted.",
        {"rouse jobs", "rouse jobs 100"},
        {ALWAYS, FLAG(JSON)},
        OPERAND_NONE,
        .perform = command_jobs,
    },
    {
        "show",
        "JOB [TARGET...]",
        "show a job's results",
        "JOB is an id or \"last\". The nodes are asked for whatever is still open. With targets, "
        "the job need not have been started from here.",
        {"rouse show last --follow", "rouse show 20260301-140509-9f3a6c1d2e4b web17"},
        {REPORTING, RESULTS, FLAG(PARALLEL), FLAG(REASON), FLAG(FOLLOW)},
        OPERAND_JOB,
        .perform = command_show,
    },
    {
        "cancel",
        "JOB [TARGET...] | --by WHO TARGET...",
        "stop a job",
        "Ends the job where it is running or waiting, and keeps it from starting where it has yet "
        "to arrive. A run that another job shares goes on. With --by, ends all of that caller's "
        "jobs that wait or run, and its hold and its disable.",
        {"rouse cancel last", "rouse cancel last web17", "rouse cancel --by bob @all"},
        {FLAG(BY), FLAG(DRY_RUN), REPORTING, FLAG(PARALLEL), FLAG(REASON), FLAG(YES)},
        OPERAND_JOB,
        .perform = command_cancel,
    },
    {
        "retry",
        "JOB [TARGET...]",
        "repeat a job where it did not succeed",
        "Starts a new job with the same request, pace and gates. Hosts that have succeeded count "
        "towards its canary and quorum. A host on which the first may still be running is left "
        "alone.",
        {"rouse retry last", "rouse retry last -x web17 --parallel 1"},
        {STARTING, FLAG(NO_NOOP), FLAG(WAIT_BACK), FLAG(NO_GATES)},
        OPERAND_JOB,
        .paced = true,
        .perform = command_retry,
    },
    {
        "pause",
        "JOB",
        "have a roll-out start no more hosts",
        "For one that is under way from this machine. The hosts that have begun finish, and then "
        "its process ends.",
        {"rouse pause last"},
        {ALWAYS},
        OPERAND_JOB,
        .perform = command_pause,
    },
    {
        "resume",
        "JOB [TARGET...]",
        "go on with a roll-out that was paused or cut off",
        "It goes on under the same id, so no host runs it twice, and at the same pace. With "
        "targets, it need not have been started from here: the nodes know its request, pace and "
        "conditions. Its gates must then be given again.",
        {"rouse resume last", "rouse resume 20260301-140509-9f3a6c1d2e4b @web"},
        {ASKING, ROLLING, FLAG(YES), FLAG(WAIT_BACK), FLAG(NO_GATES)},
        OPERAND_JOB,
        .paced = true,
        .perform = command_resume,
    },
    {
        "hold",
        "TARGET... --reason TEXT [-- COMMAND...]",
        "keep convergence runs off hosts",
        "Stops new runs and waits for those under way. It takes every target, or --quorum of "
        "them, or none. A COMMAND runs here, with ROUSE_HOLD set, while the hold is renewed; the "
        "hold ends with it, unless it fails and --keep-on-failure is given. With --timeout it "
        "waits that long for another hold to end.",
        {"rouse hold db1 --reason 'schema change' --for 2h", "rouse hold db1 --extend --for 1h",
         "rouse hold @all --quorum 95% --reason deploy -- r10k deploy environment"},
        {CHANGING, FLAG(FOR), FLAG(EXTEND), FLAG(KEEP_ON_FAILURE), FLAG(QUORUM), FLAG(NO_WAIT)},
        .runs_program = true,
        .perform = command_hold,
    },
    {
        "release",
        "TARGET...",
        "end a hold",
        "Ends the hold in ROUSE_HOLD, or else any that you took from here and whose command is not "
        "still running.",
        {"rouse release db1", "rouse release @web --force --reason 'bob has left'"},
        {CHANGING, FLAG(FORCE)},
        .perform = command_release,
    },
    {
        "disable",
        "TARGET... --reason TEXT",
        "park hosts, until they are enabled again",
        "Keeps convergence runs off them, cron's included, and waits for one that is under way. "
        "--noop runs, other actions and holds still work. It lasts until \"rouse enable\", or for "
        "--for.",
        {"rouse disable db1 --reason 'bad disk, ticket 4711'",
         "rouse disable web07 --reason debugging --for 3d"},
        {CHANGING, FLAG(FOR), FLAG(NO_WAIT)},
        .perform = command_disable,
    },
    {
        "enable",
        "TARGET...",
        "end a disable",
        "Whoever disabled the hosts. It ends no hold, and starts no run.",
        {"rouse enable db1"},
        {CHANGING},
        .perform = command_enable,
    },
    {
        "log",
        "TARGET...",
        "show who did what, from the hosts' audit logs",
        "One entry for each job, oldest first, with how it ended on each host. It then names the "
        "hosts that did not answer, or whose log does not reach back to --since.",
        {"rouse log @all --since 7d", "rouse log db1 --by bob --action shell"},
        {ASKING, FLAG(SINCE), FLAG(BY), FLAG(ACTION)},
        .perform = command_log,
    },
    {
        "push-crl",
        "FILE TARGET...",
        "send hosts a newer revocation list",
        "A node takes only a CRL that its CA signed and that is newer than the one it has.",
        {"rouse push-crl /etc/puppetlabs/puppetserver/ca/ca_crl.pem @all",
         "rouse push-crl crl.pem @all --keep-trying 1h"},
        {CHANGING, PATIENT},
        OPERAND_FILE,
        .perform = command_push_crl,
    },
    {
        "enrol",
        "NAME --server HOST",
        "get a certificate from Puppet's CA",
        "Makes a key here, sends the CA a request for NAME, and waits until it is signed, for an "
        "hour or for --timeout. It trusts the CA only by a fingerprint that you give or confirm. "
        "Run again, it goes on where it stopped, or fetches the latest CRL.",
        {"rouse enrol alice --server puppet.example.com"},
        {ALWAYS, FLAG(SERVER), FLAG(FINGERPRINT), FLAG(NO_WAIT), FLAG(TIMEOUT), FLAG(PROXY),
         FLAG(CONNECT_TIMEOUT)},
        OPERAND_NONE,
        .perform = command_enrol,
    },
    {
        "whoami",
        "[TARGET...]",
        "show who you are",
        "Without targets, describes your certificate. With them, shows the name that each node "
        "takes you for.",
        {"rouse whoami", "rouse whoami web01"},
        {ASKING},
        .perform = command_whoami,
    },
    {
        "doctor",
        "HOST",
        "find out why a host cannot be reached",
        "Walks from the configuration to the node's ACL, and says which step fails and how to "
        "mend it.",
        {"rouse doctor web01"},
        {CONNECTING},
        .own_config = true,
        .perform = command_doctor,
    },
    {
        "broker-config",
        "CA_DIR [CERTIFICATE]...",
        "write the configuration of a NATS server",
        "Prints a whole nats-server.conf that confines each node to its own subjects. CA_DIR is "
        "the directory of Puppet's CA or of rouse-ca. Every certificate that it has signed gets "
        "in, unless it is revoked or out of date. Further files or directories of certificates may "
        "follow. No node is contacted.",
        {"rouse broker-config /etc/puppetlabs/puppetserver/ca --admin alice",
         "rouse broker-config rouse-ca --route broker1 --route broker2 --route broker3"},
        {ALWAYS, FLAG(ADMIN), FLAG(LISTEN), FLAG(ROUTE), FLAG(CLUSTER_LISTEN), FLAG(TLS_DIR)},
        OPERAND_FILE,
        .own_config = true,
        .perform = command_broker_config,
    },
    {
        "kick",
        "[HOST]...",
        "run, with the command line of puppet kick",
        "Also installed as puppetrun. It contacts one host at a time, waits only with "
        "--foreground, and exits 3 if any host failed.",
        {"rouse kick -p 10 -t webserver --host web01 --host web02", "rouse kick -f --class web"},
        {REPORTING, OUTPUT, FLAG(HOST), FLAG(CLASS), FLAG(ALL), FLAG(TAG), FLAG(PARALLEL),
         FLAG(FOREGROUND), FLAG(IGNORESCHEDULES), FLAG(PING), FLAG(TEST), FLAG(NO_FQDN),
         FLAG(PUPPETPORT), FLAG(DEBUG), FLAG(REASON), FLAG(YES)},
        .perform = command_kick,
    },
    {
        "help",
        "[COMMAND]",
        "describe a command",
        NULL,
        {"rouse help run"},
        {ALWAYS},
        OPERAND_COMMAND,
        .own_config = true,
        .perform = command_help,
    },
    {0},
};
