"""The stock actions that only look: who gets them, `logs`, and `health` on a port.
test_stock_actions.py has the health of units, and tests/real/ has `package-info`."""

import os
import re
import shutil
import socket
import stat
import threading
from pathlib import Path

import pytest

from harness import ALLOW_ALICE, PATIENCE, TOP, free_port, write, write_script

NAMES = ["logs", "package-info", "health"]
ACL = f"[allow alice]\nwho = alice\ngroups = all\nactions = {', '.join(NAMES)}\n"
LOG = Path("/var/log/app/app.log")
SECRET = "not for callers\n"


@pytest.fixture
def do(lab, sandbox):
    sandbox.tmpfs("/var/log", "32m")
    write(LOG, "".join(f"line {number}\n" for number in range(1, 101)))
    client = lab.node(acl=ACL, listener={"stock_actions": NAMES}).client()
    return lambda action, **params: client.start(action, params=params)


def refusal(reply):
    assert (reply["outcome"], reply.stdout) == ("failed", "")
    return reply.stderr


def test_a_star_allows_none_of_them_and_denies_all(lab):
    requests = {"logs": {"unit": "x"}, "package-info": {"name": "x"}, "health": {"port": "1"}}
    for name, acl in {"a": ALLOW_ALICE, "b": ACL + "[deny all]\nwho = *\nactions = *\n"}.items():
        client = lab.node(name, acl=acl, listener={"stock_actions": NAMES}).client()
        for action, params in requests.items():
            assert client.start(action, params=params)["outcome"] == "denied", action


def test_explain_knows_which_stock_actions_a_star_leaves_out_on_a_node_without_them(lab):
    node = lab.node(start=False)
    for conf in TOP.glob("conf/actions/*.conf"):
        is_explicit = re.search(r"(?m)^explicit *= yes", conf.read_text())
        node.roused("--explain", "alice", conf.stem).check(1 if is_explicit else 0)


def test_a_sites_own_action_of_the_same_name_is_still_its_own(lab):
    node = lab.node(listener={"stock_actions": "service"},
                    actions={name: f"echo my {name}" for name in NAMES})
    assert [node.client().start(name).stdout for name in NAMES] == [f"my {n}\n" for n in NAMES]


def test_the_end_of_a_file(lab, do):
    assert do("logs", file=str(LOG)).stdout.splitlines() == [f"line {n}" for n in range(51, 101)]
    for text in ("", "\n", "\n\n\n", "a", "a\nb\n", "a\nb\nc", "a\r\n\nb\n\n"):
        write(LOG, text)
        expected = lab.run(["tail", "-n2", LOG]).stdout
        assert do("logs", file=str(LOG), lines="2").stdout.splitlines() == expected.splitlines()


def test_a_huge_file_gives_its_last_bytes(do):
    with LOG.open("wb") as log:
        log.seek(1 << 40)
        log.write(b"x" * (1 << 20) + b"end\n")
    reply = do("logs", file=str(LOG))
    assert reply.stdout == "x" * (524288 - 4) + "end\n"
    assert "only the last 524288 bytes" in reply.stderr


def test_there_is_no_way_out_of_the_allowed_paths(do):
    secret = write(Path("/var/logbook/secret"), SECRET)
    folder = LOG.parent
    (folder / "link").symlink_to(secret)
    (folder / "alias").symlink_to(LOG.name)
    (folder / "away").symlink_to(secret.parent)
    os.link(write(folder / "other", SECRET), folder / "hard")
    os.mkfifo(folder / "fifo")
    os.mknod(folder / "zero", stat.S_IFCHR | 0o666, os.makedev(1, 5))
    for name in ("old.gz", "system.journal"):
        write(folder / name, SECRET)
    for path, cause in {
        secret: "outside", "/var/log/../logbook/secret": "full path", "/var/log/..": "full path",
        "/var/log//app/app.log": "full path", "/var/log/app/./app.log": "full path",
        f"{LOG}/": "full path", folder / "link": "symbolic link", folder / "alias": "symbolic link",
        folder / "away/secret": "away is a symbolic link", folder / "hard": "hard link",
        folder / "fifo": "not a regular", folder / "zero": "not a regular", folder: "not a regular",
        folder / "none": "No such file", folder / "old.gz": "compressed",
        folder / "system.journal": "give unit=",
    }.items():
        assert cause in refusal(do("logs", file=str(path))), path
    assert "either" in refusal(do("logs")) and "either" in refusal(do("logs", unit="a", file="/a"))
    for params in ({"file": "app/app.log"}, {"unit": "*"}, {"unit": "a", "lines": "10000"}):
        assert do("logs", **params)["outcome"] == "invalid", params


@pytest.fixture
def tail_file(lab, sandbox):
    """The helper itself, for other allowed paths than the stock ones."""
    program = lab.node(start=False).sections["listener"]["stock_dir"] / "tail-file"
    return lambda path, *allowed: lab.run([program, path, 9, 99, *allowed])


def test_an_allowed_directory_may_be_a_link_that_only_root_could_make(lab, tail_file):
    write(lab.dir / "disk/a.log", "moved\n")
    link = lab.directory("srv") / "log"
    link.symlink_to(lab.dir / "disk")
    assert tail_file(link / "a.log", "/nowhere", f"{link}/").stdout == "moved\n"
    shutil.chown(link.parent, "nobody")
    assert "symbolic link" in tail_file(link / "a.log", link).check(1).stderr


def test_a_file_that_is_swapped_meanwhile_gives_nothing_away(lab, tail_file):
    secret, allowed = write(lab.dir / "private/log", SECRET), lab.directory("allowed")
    real = write(allowed / "real/log", "fine\n")
    (allowed / "away").symlink_to(secret.parent)
    done = threading.Event()

    def swap():
        while not done.is_set():
            for name in ("real", "away"):
                (allowed / name).rename(allowed / "app")
                os.sched_yield()
                (allowed / "app").rename(allowed / name)
            for make in (os.symlink, os.link):
                make(secret, real.with_name("new"))
                real.with_name("new").rename(real)
                os.sched_yield()
                write(real, "fine\n")

    swapper = threading.Thread(target=swap)
    swapper.start()
    try:
        seen = {tail_file(path, allowed).stdout for path in (allowed / "app/log", real) * 40}
    finally:
        done.set()
        swapper.join()
    assert seen <= {"", "fine\n"} and tail_file(real, allowed).stdout == "fine\n"


def test_the_journal_of_a_unit(lab, do):
    machine = "0123456789abcdef" * 2
    write(Path("/etc/machine-id"), machine + "\n")
    entries = [*(("a@b\\x2dc", text) for text in ("one", "two", "three")), ("other", "private")]
    export = lab.write("export", "".join(
        f"__REALTIME_TIMESTAMP={10 ** 15 + n}\n__MONOTONIC_TIMESTAMP={n}\n_BOOT_ID={machine}\n"
        f"_SYSTEMD_UNIT={unit}.service\nMESSAGE={text}\n\n"
        for n, (unit, text) in enumerate(entries, 1)))
    journal = lab.directory("journal") / "system.journal"
    lab.run(["/lib/systemd/systemd-journal-remote", "--output", journal, export]).check()
    write(Path("/var/log/journal", machine, journal.name), journal.read_bytes())
    shown = do("logs", unit="a@b\\x2dc", lines="2").stdout.splitlines()
    assert [line.split()[-1] for line in shown] == ["two", "three"]
    assert "no unit" in refusal(do("logs", unit="nope"))
    assert "name one of them" in refusal(do("logs", unit="system.slice"))


def test_a_journal_that_fails_or_floods(sandbox, do):
    journalctl = sandbox.tmpfs("/usr/local/sbin") / "journalctl"
    write_script(journalctl, "echo partly; exit 1")
    assert "could not read" in refusal(do("logs", unit="a"))
    write_script(journalctl, "yes | head -c 2000000; echo end")
    shown = do("logs", unit="a").stdout
    assert len(shown) == 524288 and shown.endswith("y\nend\n")


class Server:
    """Gives each of its answers to one connection, and keeps the requests."""

    def __init__(self, lab, *answers, address="127.0.0.1"):
        self.port, self.requests = str(free_port()), []
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        self.socket = lab.cleanup.enter_context(
            socket.create_server((address, int(self.port)), family=family))
        self.socket.settimeout(PATIENCE)
        threading.Thread(target=self.serve, args=answers, daemon=True).start()

    def serve(self, *answers):
        for answer in answers:
            with self.socket.accept()[0] as connection:
                self.requests.append(connection.recv(9000).decode())
                connection.sendall(answer)


def test_a_port_is_found_on_any_address_of_the_node(lab, do):
    lab.run(["ip", "address", "add", "127.0.9.9/32", "dev", "lo"]).check()
    lab.cleanup.callback(os.system, "ip address del 127.0.9.9/32 dev lo")
    for address in ("127.0.0.1", "::1", "127.0.9.9"):
        port = Server(lab, address=address).port
        assert do("health", port=port).stdout == f"port {port} accepts connections\n"
    assert "Connection refused" in refusal(do("health", port=str(free_port())))
    assert "65535" in refusal(do("health", port="65616"))


@pytest.mark.parametrize("answer, params, outcome, said", [
    (b"HTTP/1.1 204 No Content\r\n\r\n", {}, "ok", "answers 204"),
    (b"HTTP/1.1 103 Hints\r\nLink: x\r\n\r\nHTTP/1.0 200 OK\r\n\r\n", {}, "ok", "answers 200"),
    (b"HTTP/1.1 503 private\r\n\r\nprivate", {}, "failed", "answers 503"),
    (b"HTTP/1.1 302 Found\r\nLocation: /private\r\n\r\n", {}, "failed", "answers 302"),
    (b"HTTP/1.1 401 No\r\n\r\n", {"status": "401"}, "ok", "answers 401"),
    (b"HTTP/1.1 200 OK\r\n\r\n", {"status": "401"}, "failed", "answers 200"),
    (b"SSH-2.0-private\r\n", {}, "failed", "does not speak plain HTTP"),
    (b"HTTP/1.1 2", {}, "failed", "closed without"),
])
def test_an_http_path_tells_only_its_status(lab, do, answer, params, outcome, said):
    server = Server(lab, answer)
    reply = do("health", port=server.port, path="/up?a=1", host="shop.example.com", **params)
    assert reply["outcome"] == outcome and said in reply.stdout + reply.stderr
    assert "private" not in reply.stdout + reply.stderr
    [request] = server.requests
    assert request.startswith("GET /up?a=1 HTTP/1.1\r\nHost: shop.example.com\r\n")


def test_health_is_the_check_of_a_roll_out(lab):
    lab.nodes(["web1", "web2"], acl=ACL.replace("health", "health, bounce"),
              actions={"bounce": "true"}, listener={"stock_actions": NAMES})

    def bounce(check, *flags):
        return lab.admin().json("do", "bounce", "@all", "--parallel", "1", "--max-fail", "0",
                                "--check", check, *flags)

    server = Server(lab, *(b"HTTP/1.1 %d x\r\n\r\n" % status for status in (503, 200, 200)))
    well = bounce(f"health port={server.port} path=/up").check()
    assert well.outcomes == {"web1": "ok", "web2": "ok"} and len(server.requests) == 3
    sick = bounce(f"health port={free_port()}", "--check-for", "50ms").check(1)
    assert sick.outcomes == {"web1": "failed", "web2": "skipped"}
    assert "Connection refused" in sick.results["web1"]["stderr"]


def test_a_request_cannot_be_reshaped(do):
    for params in ({"path": "/a b"}, {"path": "/%61"}, {"path": "http://localhost/"},
                   {"port": "080"}, {"port": "localhost:80"}, {"path": "/", "host": "a\r\nX: y"}):
        assert do("health", **params)["outcome"] == "invalid", params
    for path in ("//a", "/a/../b", "/a/.", "/a/..?x"):
        assert "write the path without" in refusal(do("health", path=path)), path
    assert "give unit=" in refusal(do("health"))
    assert "need path=" in refusal(do("health", port="1", status="200"))
