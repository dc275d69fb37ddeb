"""Debian's own OpenSSH, NRPE and CFEngine, each set up to be as quick as it safely can."""

import os
import pwd
import shutil
import socket
from pathlib import Path

from harness import Lab, Process, wait_until, write

from .fleet import DIRECT, FAN_OUT, MARKER, Fleet, address
from .measure import processor_time, read_proc

USER, USER_ID = "bench", 61000


def add_user() -> None:
    """In the throwaway /etc. Its shell reads no start-up file."""
    try:
        pwd.getpwnam(USER)
    except KeyError:
        with open("/etc/passwd", "a") as passwd, open("/etc/group", "a") as group:
            passwd.write(f"{USER}:*:{USER_ID}:{USER_ID}::/:/bin/sh\n")
            group.write(f"{USER}:*:{USER_ID}:\n")


def listening() -> set[tuple[str, int]]:
    """From the kernel's table, since a probe would change the daemon that is to be measured."""
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    places = [row[1].split(":") for row in rows if row[3] == "0A"]
    return {(socket.inet_ntoa(socket.htonl(int(host, 16)).to_bytes(4, "big")), int(port, 16))
            for host, port in places}


class Peer(Fleet):
    def __init__(self, lab: Lab, name: str, size: int) -> None:
        super().__init__(lab, name, size)
        add_user()
        self.daemons: list[Process] = []

    def wait_ready(self) -> None:
        def ready() -> bool:
            for daemon in self.daemons:
                assert daemon.status is None, daemon
            return listening() >= {(address(number), self.port) for number in range(self.size)}

        wait_until(ready, f"{self.dir.name} to listen")

    def hosts(self, hosts: int, way: int) -> list[str]:
        return [address(number, way) for number in range(hosts)]


class Ssh(Peer):
    """Ed25519 keys and X25519, with no PAM, DNS or GSSAPI."""

    def __init__(self, lab: Lab, size: int) -> None:
        super().__init__(lab, "ssh", size)
        os.makedirs("/run/sshd", exist_ok=True)
        for key in ("host", "user"):
            lab.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.dir / key]).check()
        write(self.dir / "known_hosts", f"fleet {(self.dir / 'host.pub').read_text()}")
        client = (f"User {USER}\nPort {self.port}\nIdentityFile {self.dir}/user\n"
                  f"HostKeyAlias fleet\nUserKnownHostsFile {self.dir}/known_hosts\nBatchMode yes\n"
                  "KexAlgorithms curve25519-sha256\nCiphers aes128-gcm@openssh.com\n"
                  "PreferredAuthentications publickey\nUpdateHostKeys no\n")
        self.cold = write(self.dir / "cold", client)
        self.warm = write(self.dir / "warm", client + "ControlMaster auto\nControlPersist 1h\n"
                          f"ControlPath /run/sshd/{self.port}-%h\n")
        for number in range(size):
            config = write(self.dir / f"sshd-{number}", (
                f"ListenAddress {address(number)}:{self.port}\nHostKey {self.dir}/host\n"
                f"AuthorizedKeysFile {self.dir}/user.pub\nStrictModes no\nUsePAM no\nUseDNS no\n"
                f"PidFile none\nLogLevel ERROR\nSetEnv MARK={self.mark(number)}\n"))
            self.daemons.append(lab.spawn(["/usr/sbin/sshd", "-D", "-e", "-f", config]))
        self.remote = f"exec {MARKER} $MARK"
        self.wait_ready()

    def masters_processor_time(self) -> float:
        return sum(processor_time(int(pid)) for pid in os.listdir("/proc")
                   if pid.isdigit() and "[mux]" in read_proc(f"{pid}/cmdline"))

    def pdsh(self, config: Path, hosts: int, way: int = DIRECT) -> float:
        """For one host, ssh alone."""
        argv = (["ssh", "-F", config, address(0, way), self.remote] if hosts == 1 else
                ["pdsh", "-R", "ssh", "-S", "-f", FAN_OUT, "-w", ",".join(self.hosts(hosts, way)),
                 self.remote])
        return self.time(self.command(argv, {"PDSH_SSH_ARGS": f"-F {config} %h"}), hosts)

    def clush(self, config: Path, hosts: int, way: int = DIRECT) -> float:
        return self.time(self.command(
            ["clush", "-S", "--nostdin", "-f", FAN_OUT, "-o", f"-F {config}",
             "-w", ",".join(self.hosts(hosts, way)), self.remote]), hosts)


class Nrpe(Peer):
    """Mutual TLS with P-256 certificates."""

    def __init__(self, lab: Lab, size: int) -> None:
        super().__init__(lab, "nrpe", size)
        self.identity, node = lab.identity("alice"), lab.ca.issue("nrpe", "node")
        os.chown(node.key, USER_ID, USER_ID)
        for number in range(size):
            config = write(self.dir / f"nrpe-{number}.cfg", (
                f"server_address={address(number)}\nserver_port={self.port}\nnrpe_user={USER}\n"
                f"nrpe_group={USER}\nallowed_hosts=127.0.0.0/8\nssl_version=TLSv1.2+\n"
                f"ssl_cacert_file={node.ca}\nssl_cert_file={node.cert}\n"
                f"ssl_privatekey_file={node.key}\nssl_client_certs=2\n"
                f"command[mark]={MARKER} {self.mark(number)}\n"))
            self.daemons.append(lab.spawn(["/usr/sbin/nrpe", "-c", config, "-f"]))
        self.wait_ready()

    def run(self, hosts: int, way: int = DIRECT) -> float:
        check = ["/usr/lib/nagios/plugins/check_nrpe", "-p", self.port, "-c", "mark", "-t", 60,
                 "-A", self.identity.ca, "-C", self.identity.cert, "-K", self.identity.key, "-H"]
        listing = write(self.dir / "hosts", "\n".join(self.hosts(hosts, way)))
        argv = ([*check, address(0, way)] if hosts == 1 else
                ["xargs", "-a", listing, "-n", 1, "-P", FAN_OUT, *check])
        return self.time(self.command(argv), hosts)


class Cfengine(Peer):
    """cf-serverd runs the command itself, in place of cf-agent. The keys are its own RSA."""

    WORKDIR = "CFENGINE_TEST_OVERRIDE_WORKDIR"

    def __init__(self, lab: Lab, size: int) -> None:
        super().__init__(lab, "cfengine", size)
        self.port = 5308  # cf-runagent ignores the one in its policy
        self.client, server = self._workdir("client"), self._workdir("server")
        write(self.client / "inputs/promises.cf", "bundle agent main { }\n", 0o600)
        for home, other in ((self.client, server), (server, self.client)):
            lab.run(["cf-key", "--trust-key", other / "ppkeys/localhost.pub"],
                    env={self.WORKDIR: str(home)}).check()
        for number in range(size):
            home = Path(shutil.copytree(server, self.dir / f"server-{number}", symlinks=True))
            write(home / "inputs/promises.cf", self._policy(number), 0o600)
            self.daemons.append(lab.spawn(["cf-serverd", "--no-fork"],
                                          env={self.WORKDIR: str(home)}))
        self.wait_ready()

    def _workdir(self, name: str) -> Path:
        home = self.dir / name
        (home / "bin").mkdir(parents=True)
        (home / "bin/cf-promises").symlink_to("/usr/bin/cf-promises")
        self.lab.run(["cf-key"], env={self.WORKDIR: str(home)}).check()
        return home

    def _policy(self, number: int) -> str:
        return f"""
            body server control {{
                bindtointerface => "{address(number)}"; allowusers => {{ "root" }};
                allowconnects => {{ "127.0.0.0/8" }}; allowallconnects => {{ "127.0.0.0/8" }};
                cfruncommand => "{MARKER} {self.mark(number)}";
            }}
            bundle server rules {{
                access: "{MARKER}" admit_ips => {{ "127.0.0.0/8" }};
            }}
            bundle agent main {{ }}
        """

    def run(self, hosts: int, way: int = DIRECT) -> float:
        background = [f"--background={FAN_OUT}"] if hosts > 1 else []
        command = self.command(["cf-runagent", *background, "-H", ",".join(self.hosts(hosts, way))],
                               {self.WORKDIR: str(self.client)})
        command.status_counts = False  # with --background it is not 0 even when all went well
        return self.time(command, hosts)
