# This uses none of Fedora's own macros, so that it can be built and tested on Debian too.
%global unitdir %{_prefix}/lib/systemd/system
%global firewalldir %{_prefix}/lib/firewalld/services

Name:           rouse
Version:        1.1.0
Release:        1%{?dist}
Summary:        Make configuration management act now - tools for the admin host
License:        LicenseRef-none-chosen
Source0:        rouse-%{version}.tar.gz

BuildRequires:  gcc
BuildRequires:  inih-devel
BuildRequires:  jansson-devel
BuildRequires:  libcsv-devel
BuildRequires:  libevent-devel
BuildRequires:  libyaml-devel
BuildRequires:  zlib-devel
BuildRequires:  mbedtls-devel
BuildRequires:  meson >= 0.61
BuildRequires:  python3
BuildRequires:  scdoc
Suggests:       openldap-clients
Suggests:       python3
Suggests:       python3-pyyaml

# Only the optional inventory sources are in Python.
%global __requires_exclude_from ^%{_datadir}/rouse/inventory/

%description
An admin names some hosts, and each runs one convergence (Puppet, OpenVox,
Chef, CFEngine or Ansible) or one named emergency action, at once, over mutual
TLS, with the certificates that the site already has.

This package is for the admin host. It has rouse, which picks targets, paces a
roll-out and reports on it; puppetrun, which takes the command line of "puppet
kick"; and rouse-ca, a small certificate authority for sites without Puppet's.

%package -n roused
Summary:        Make configuration management act now - listener for each node
Requires(pre):  shadow-utils
Requires:       coreutils
Requires:       gawk
Requires:       grep
Requires:       sed
Recommends:     logrotate

%description -n roused
An admin names some hosts, and each runs one convergence (Puppet, OpenVox,
Chef, CFEngine or Ansible) or one named emergency action, at once, over mutual
TLS, with the certificates that the site already has.

This package is for the nodes. Its listener authenticates callers, checks them
against an access list, runs what they ask for and records the result. It
denies everyone until a rule is written.

%prep
%setup -q

%build
%set_build_flags
meson setup build --buildtype=plain --prefix=%{_prefix} --sbindir=%{_sbindir} \
    --libexecdir=%{_libexecdir} --sysconfdir=%{_sysconfdir} --localstatedir=%{_localstatedir} \
    -Dsystemd_unit_dir=%{unitdir} -Dman=enabled -Dtests=disabled
meson compile -C build

%install
meson install -C build --no-rebuild --destdir %{buildroot}
install -D -m 644 conf/service/roused.logrotate %{buildroot}%{_sysconfdir}/logrotate.d/roused
install -D -m 644 conf/service/rouse.xml %{buildroot}%{firewalldir}/rouse.xml
# The pages keep their folders, so that their links work.
for package in rouse roused; do
    mkdir -p %{buildroot}%{_docdir}/$package
    cp --parents README.md docs/*.md conf/puppet/rouse/README.md %{buildroot}%{_docdir}/$package
done

%pre -n roused
getent passwd rouse >/dev/null ||
    useradd --system --user-group --no-create-home --home-dir / --shell /sbin/nologin rouse

%post -n roused
if [ "$1" = 1 ]; then
    systemctl --no-reload preset roused.service roused.socket >/dev/null 2>&1 || :
    cat <<END
roused denies everyone until /etc/rouse/acl.conf has a rule. "roused --check" says what it lacks.
Then start it:  systemctl enable --now roused
With firewalld: firewall-cmd --permanent --add-service=rouse && firewall-cmd --reload
END
fi
[ ! -d /run/systemd/system ] || systemctl daemon-reload || :

%preun -n roused
if [ "$1" = 0 ]; then
    systemctl --no-reload disable roused.socket roused.service >/dev/null 2>&1 || :
    [ ! -d /run/systemd/system ] || systemctl stop roused.socket roused.service || :
fi

# After an upgrade, once the old files are gone. A restart ends no run.
%postun -n roused
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
    [ "$1" = 0 ] || systemctl try-restart roused.service || :
fi

%files
%{_docdir}/rouse/
%{_bindir}/puppetrun
%{_bindir}/rouse
%{_bindir}/rouse-ca
%{_datadir}/bash-completion/
%{_datadir}/zsh/
%dir %{_datadir}/rouse/
%{_datadir}/rouse/inventory/
%{_datadir}/rouse/puppet/
%{_mandir}/man1/*
%{_mandir}/man5/rouse-inventory.5*
%{_mandir}/man5/rouse.conf.5*

%files -n roused
%{_docdir}/roused/
%dir %{_sysconfdir}/rouse/
%dir %{_sysconfdir}/rouse/actions.d/
%dir %{_sysconfdir}/rouse/facts.d/
%config(noreplace) %{_sysconfdir}/rouse/*.conf
%config(noreplace) %{_sysconfdir}/logrotate.d/roused
%{_sbindir}/roused
%{_libexecdir}/rouse/
%{unitdir}/roused.service
%{unitdir}/roused.socket
%dir %{_prefix}/lib/firewalld/
%dir %{firewalldir}/
%{firewalldir}/rouse.xml
%dir %{_datadir}/rouse/
%{_datadir}/rouse/actions/
%{_datadir}/rouse/engines/
%{_datadir}/rouse/service/
%{_mandir}/man5/rouse-acl.5*
%{_mandir}/man5/rouse-actions.5*
%{_mandir}/man5/roused.conf.5*
%{_mandir}/man8/*
%dir %{_localstatedir}/log/rouse/

%changelog
* Thu Dec 31 2026 The rouse maintainers <maintainers@rouse.example> - 1.1.0-1
- First release as an RPM.
