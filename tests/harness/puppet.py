"""Debian's own puppetserver, with its CA, and agents that hold the certificates it issued.

The `puppet` fixture starts one Site for the whole run. Agents are slow to enrol, so they last as
long; each test writes its own manifest and makes its own listeners:

    def test_converges(lab, puppet):
        puppet.manifest(f'file {{ "{lab.dir}/motd": content => "hello" }}')
        puppet.agent("web01.example.test").node(lab, groups=["web"])
        admin = lab.admin(identity=puppet.agent("alice", pp_auth_role="operator").identity)
        assert admin.json("run", "@web").result["outcome"] == "changed"
"""

import json
import shutil
from pathlib import Path
from typing import Any, Mapping

from . import isolate
from .basics import ini, wait_until, write, write_script
from .lab import Lab
from .node import Node
from .pki import Identity
from .processes import Process

PACKAGED = Path("/etc/puppet/puppetserver")
SLOW = 300.0
LOGGING = """<configuration>
  <appender name="out" class="ch.qos.logback.core.ConsoleAppender">
    <encoder><pattern>%p %m%n</pattern></encoder>
  </appender>
  <root level="info"><appender-ref ref="out"/></root>
</configuration>
"""


class Agent:
    """One agent's puppet.conf in `.confdir`, and its other directories beside it."""

    def __init__(self, site: "Site", name: str, extensions: Mapping[str, str]) -> None:
        self.site, self.name, self.extensions = site, name, extensions
        home = site.lab.directory(name)
        self.confdir, self.ssldir, self.vardir = home / "conf", home / "ssl", home / "var"
        self.run_lock = self.vardir / "state/agent_catalog_run.lock"
        self.disabled_lock = self.vardir / "state/agent_disabled.lock"
        self.identity = Identity(name, self.ssldir / f"certs/{name}.pem",
                                 self.ssldir / f"private_keys/{name}.pem",
                                 self.ssldir / "certs/ca.pem", self.ssldir / "crl.pem")
        write(self.confdir / "puppet.conf", ini({"main": {
            "certname": name, "ssldir": self.ssldir, "vardir": self.vardir,
            **{f"{kind}dir": home / kind for kind in ("public", "run", "log", "code")}}}))
        if extensions:
            write(self.confdir / "csr_attributes.yaml",
                  json.dumps({"extension_requests": extensions}))
        self.puppet("ssl", "bootstrap", "--waitforcert", "0").check()

    def spawn(self, *arguments: Any) -> Process:
        return self.site.lab.spawn(["puppet", *arguments, "--confdir", self.confdir])

    def puppet(self, *arguments: Any) -> Process:
        """Runs `puppet ARGUMENTS...` as this agent, to its end."""
        return self.spawn(*arguments).wait(SLOW)

    def node(self, lab: Lab, *, actions: Mapping[str, Any] = {}, **options: Any) -> Node:
        """A listener with no TLS settings and no `run` of its own: it finds both from Puppet."""
        return lab.node(self.name, identity=self.identity, tls=dict.fromkeys(self.identity.tls()),
                        sections={"puppet": {"confdir": self.confdir}},
                        actions={"run": None, **actions}, **options)


class Site:
    """The server answers at Puppet's default, puppet:8140, and signs every request but those whose
    name starts with "manual-"."""

    def __init__(self, lab: Lab) -> None:
        assert not isolate.obstacle(), "Facter must have no network to probe"
        self.lab = lab
        self.dir = lab.directory("puppetserver")
        policy = write_script(self.dir / "autosign",
                              'cat >/dev/null; case $1 in manual-*) exit 1;; esac')
        self.conf = write(self.dir / "conf/puppet.conf", ini({"main": {
            "certname": "puppet", "server": "puppet", "user": "root", "group": "root",
            "autosign": policy, "confdir": self.dir / "conf", "ssldir": self.dir / "ssl",
            "cadir": self.dir / "ca"}}))
        self.crl = self.dir / "ca/ca_crl.pem"
        self._agents: dict[str, Agent] = {}
        self.manifest("")
        self.ca("setup")
        self.server = self._start()

    def _settings(self) -> dict[str, Any]:
        gems = str(self.dir / "gems")
        return {
            "global": {"logging-config": str(write(self.dir / "logback.xml", LOGGING))},
            "product": {"check-for-updates": False},
            "dropsonde": {"enabled": False},
            "metrics": {"server-id": "puppet"},
            # Over TLS 1.3, Debian's Jetty often sits on a connection's first request for 30 s.
            "webserver": {"ssl-host": "127.0.0.1", "ssl-port": 8140, "client-auth": "want",
                          "ssl-protocols": ["TLSv1.2"]},
            "certificate-authority": {"allow-subject-alt-names": True,
                                      "allow-authorization-extensions": True},
            "jruby-puppet": {
                "max-active-instances": 1,
                "ruby-load-path": ["/usr/lib/puppetserver/ruby/vendor_ruby"],
                "gem-home": gems,
                "gem-path": [gems, "/usr/lib/puppetserver/vendored-jruby-gems"],
                **{f"server-{kind}-dir": str(self.dir / kind)
                   for kind in ("conf", "code", "var", "run", "log")}},
        }

    def _start(self) -> Process:
        settings = write(self.dir / "conf.d/site.conf", json.dumps(self._settings())).parent
        for name in ("auth.conf", "web-routes.conf"):
            shutil.copy(PACKAGED / "conf.d" / name, settings)
        services = write(self.dir / "services.cfg", "".join(
            f"{line}\n" for path in sorted(PACKAGED.glob("services.d/*.cfg"))
            for line in path.read_text().splitlines() if "analytics" not in line))
        starts = write(self.dir / "run/starts", "0")
        server = self.lab.spawn([
            "java", "-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData",
            f"-Djava.io.tmpdir={self.lab.directory('java')}", "-Djruby.lib=/usr/share/jruby/lib",
            "-jar", "/usr/share/puppetserver/puppetserver.jar", "--config", settings,
            "--bootstrap-config", services, "--restart-file", starts])

        def ready() -> bool:
            assert server.status is None, f"puppetserver did not start: {server!r}"
            return starts.read_text().strip() == "1"

        wait_until(ready, "puppetserver", 2 * SLOW)
        return server

    def ca(self, *arguments: str) -> Process:
        return self.lab.run(["puppetserver", "ca", *arguments, "--config", self.conf],
                            timeout=SLOW).check()

    def manifest(self, text: str, environment: str = "production") -> Path:
        """Replaces site.pp. The server reads it afresh for each catalog."""
        return write(self.dir / f"code/environments/{environment}/manifests/site.pp", text)

    def agent(self, name: str, **extensions: str) -> Agent:
        """Enrolled when first asked for, with extensions such as pp_auth_role="operator"."""
        if name not in self._agents:
            self._agents[name] = Agent(self, name, extensions)
        assert self._agents[name].extensions == extensions, f"{name} is enrolled otherwise"
        return self._agents[name]

    def revoke(self, agent: Agent, refresh: bool = True) -> None:
        """Puppet 7 never fetches a new CRL, so with `refresh` every agent is handed it."""
        self.ca("revoke", "--certname", agent.name)
        for each in self._agents.values() if refresh else ():
            write(each.identity.crl, self.crl.read_bytes())
