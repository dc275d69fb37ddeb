# @summary Installs the rouse listener and manages its groups, ACL and actions.
#
# roused checks each file before it replaces the old one. Nothing restarts the service, because the
# listener reloads by itself.
#
# @param groups This node's groups, for the ACL.
# @param acl The ACL's sections by heading, such as "allow ops"; or its whole text. Empty denies all.
# @param actions The settings of each action, by name. See rouse::action.
# @param stock_actions The stock actions to load.
# @param broker The keys of [broker], for a node that dials out: at least "url".
# @param listen The addresses to listen on, or "none" with a broker. By default, all.
# @param settings Further sections of roused.conf, such as "listener" and "tls".
# @param purge_actions Whether to remove the files in actions.d that Puppet does not manage.
# @param manage_package Whether to install the package.
# @param package_ensure Its version, "installed" or "latest".
# @param manage_service Whether to keep roused running. Turn it off for socket activation.
# @param firewalld_zone The firewalld zone in which to open port 8139, with the RPM's service.
# @param audit_log By default where the package's logrotate rule expects it.
# @param confdir Where roused.conf is.
# @param program Where roused is.
class rouse (
  Array[String[1]]                               $groups         = [],
  Variant[Hash[String, Rouse::Settings], String] $acl            = {},
  Hash[String, Rouse::Settings]                  $actions        = {},
  Array[String[1]]                               $stock_actions  = ['service'],
  Rouse::Settings                                $broker         = {},
  Variant[Array[String[1]], String[1]]           $listen         = [],
  Hash[String, Rouse::Settings]                  $settings       = {},
  Boolean                                        $purge_actions  = true,
  Boolean                                        $manage_package = true,
  String[1]                                      $package_ensure = 'installed',
  Boolean                                        $manage_service = true,
  Optional[Pattern[/\A\w[\w-]*\z/]]              $firewalld_zone = undef,
  String[1]                                      $audit_log      = '/var/log/rouse/audit.log',
  Pattern[/\A\/[\w.\/-]+\z/]                     $confdir        = '/etc/rouse',
  Pattern[/\A\/[\w.\/-]+\z/]                     $program        = '/usr/sbin/roused',
) {
  $header = "# Managed by Puppet. Changes here will be undone.\n"
  $owned = { 'owner' => 0, 'group' => 0, 'mode' => '0644' }

  $lists = { 'groups' => $groups, 'stock_actions' => $stock_actions, 'listen' => $listen }.filter |$_key, $list| { !$list.empty }
  $listener = $lists + { 'audit_log' => $audit_log } + $settings.get('listener', {})
  $uplink = { 'broker' => $broker + $settings.get('broker', {}) }.filter |$_heading, $keys| { !$keys.empty }
  $sections = $settings + { 'listener' => $listener } + $uplink
  $main_text = $sections.map |$heading, $keys| { rouse::section($heading, $keys) }.join
  $acl_text = $acl ? {
    String  => $acl,
    default => $acl.map |$heading, $keys| { rouse::section($heading, $keys) }.join,
  }

  if $manage_package {
    package { 'roused':
      ensure => $package_ensure,
      before => File[$confdir],
    }
  }

  file {
    default:
      * => $owned;
    $confdir:
      ensure => directory;
    "${confdir}/actions.d":
      ensure  => directory,
      recurse => $purge_actions,
      purge   => $purge_actions;
    "${confdir}/acl.conf":
      ensure       => file,
      content      => "${header}${acl_text}",
      validate_cmd => "${program} --check-acl %";
    # Last, because this check reads the others too.
    "${confdir}/roused.conf":
      ensure       => file,
      content      => "${header}${main_text}",
      validate_cmd => "${program} -c % --check",
      require      => File["${confdir}/acl.conf", "${confdir}/actions.d"];
  }

  $actions.each |$action, $keys| {
    rouse::action { $action: settings => $keys }
  }

  # The first reload makes firewalld read a service that was installed a moment ago.
  if $firewalld_zone {
    $firewall = "firewall-cmd --zone=${firewalld_zone}"
    exec { 'open the firewall for roused':
      command  => "firewall-cmd --reload && ${firewall} --permanent --add-service=rouse && ${firewall} --add-service=rouse",
      unless   => "${firewall} --permanent --query-service=rouse && ${firewall} --query-service=rouse",
      path     => '/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin',
      provider => shell,
      require  => File["${confdir}/roused.conf"],
    }
  }

  if $manage_service {
    service { 'roused':
      ensure  => running,
      enable  => true,
      require => File["${confdir}/roused.conf"],
    }
  }
}
