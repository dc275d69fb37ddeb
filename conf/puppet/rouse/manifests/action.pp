# @summary One action, in a file of its own under actions.d. Declare the class rouse first.
#
# @example
#   rouse::action { 'flush-cache':
#     settings => {
#       'command'     => '/usr/sbin/nscd --invalidate {table}',
#       'param.table' => 'passwd|group|hosts',
#     },
#   }
#
# @param settings The keys of its [action] section.
# @param ensure Whether the node has it.
define rouse::action (
  Rouse::Settings           $settings = {},
  Enum['present', 'absent'] $ensure   = 'present',
) {
  include rouse

  # Checked alone the file would pass, and then clash with the other.
  if $ensure == 'present' and $title in $rouse::stock_actions {
    fail("rouse::action ${title} has the name of a stock action; take that out of stock_actions")
  }

  file { "${rouse::confdir}/actions.d/${title}.conf":
    ensure       => if $ensure == 'present' { 'file' } else { 'absent' },
    content      => "${rouse::header}${rouse::section("action ${title}", $settings)}",
    validate_cmd => "${rouse::program} --check-actions %",
    before       => File["${rouse::confdir}/roused.conf"],
    *            => $rouse::owned,
  }
}
