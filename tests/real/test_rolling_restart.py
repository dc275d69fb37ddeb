"""The manual's rolling restart: real nginx servers behind a real haproxy, under steady requests."""

import collections
import csv
import re
import shlex
import threading
import urllib.request

import pytest

from harness import ADDRESS, ALLOW_ALICE, TOP, free_port, wait_until, write, write_script

NAMES = ["web1", "web2", "web3", "web4"]
NGINX = """
pid {dir}/pid;
error_log {dir}/log;
events {{}}
http {{
    access_log off;
    client_body_temp_path {dir}; proxy_temp_path {dir}; fastcgi_temp_path {dir};
    uwsgi_temp_path {dir}; scgi_temp_path {dir};
    server {{ listen {address}:{port}; return {status} "{name} $pid"; }}
}}
"""
# It stays down for a while, and returns before it serves again, as slow applications do.
RESTART = """
pid=$(cat {dir}/pid)
kill $pid
while [ -e {dir}/pid ]; do sleep 0.01; done
setsid sh -c 'sleep 0.3; nginx -c {dir}/conf' >/dev/null 2>&1 &
echo restarted >>{dir}/restarts
"""
# With no checks and no retries of its own, haproxy hides no mistake of the roll-out.
HAPROXY = """
global
    stats socket {socket} level admin
defaults
    mode http
    retries 0
    timeout connect 5s
    timeout client 30s
    timeout server 30s
listen web
    bind {address}:{port}
    balance roundrobin
"""


def recipe():
    """The script and the command of the manual."""
    text = (TOP / "docs/recipes.md").read_text().split("## Rolling restart")[1].split("\n## ")[0]
    script, command = re.findall(r"(?s)```sh\n(.*?)```", text)[:2]
    return script, shlex.split(command.replace("\\\n", " "))[1:]


class Site:
    def __init__(self, lab):
        self.lab, self.port, self.socket = lab, free_port(), lab.dir / "haproxy.sock"
        self.dirs = {name: lab.directory(f"{name}.nginx") for name in NAMES}
        self.ports = {name: free_port() for name in NAMES}
        for name, directory in self.dirs.items():
            self.configure(name, 200)
            lab.run(["nginx", "-c", directory / "conf"]).check()
            node = lab.node(name, start=False, groups=["web"], acl=ALLOW_ALICE)
            node.configure(actions={
                "service": {"command": node.script("restart", RESTART.format(dir=directory)),
                            "param.name": "nginx", "param.op": "restart"},
                # The stock probe; only the port differs, as all four share one address.
                "health": {"command": node.script("health", (
                    f"ROUSE_PARAM_PORT={self.ports[name]} exec "
                    f"{node.sections['listener']['stock_dir']}/health")),
                    "param.port": "80", "param.path": "/.*"}})
            node.start()
        conf = HAPROXY.format(socket=self.socket, address=ADDRESS, port=self.port) + "".join(
            f"    server {name} {ADDRESS}:{port}\n" for name, port in self.ports.items())
        lab.spawn(["haproxy", "-db", "-f", lab.write("haproxy.cfg", conf)])
        wait_until(lambda: self.get().startswith("web"), "haproxy")
        self.admin = lab.admin()
        script, self.command = recipe()
        write_script(self.admin.home / "lb", script.replace("/run/haproxy/admin.sock",
                                                            str(self.socket)))

    def configure(self, name, status):
        write(self.dirs[name] / "conf", NGINX.format(
            dir=self.dirs[name], address=ADDRESS, port=self.ports[name], name=name, status=status))

    def get(self):
        """The server's name and its worker's pid, or what went wrong."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(f"http://{ADDRESS}:{self.port}/", timeout=30) as response:
                return response.read().decode()
        except OSError as error:
            return f"dropped: {error}"

    def under_load(self, *words):
        """Runs rouse, and returns it with how often each answer came meanwhile."""
        answers, over = [], threading.Event()

        def ask():
            while not over.wait(0.002):
                answers.append(self.get())

        clients = [threading.Thread(target=ask) for _ in range(3)]
        for client in clients:
            client.start()
        try:
            done = self.admin.json(*words)
        finally:
            over.set()
            for client in clients:
                client.join()
        return done, collections.Counter(answers)

    def restarts(self):
        return [len(path.read_text().split()) if (path := directory / "restarts").exists() else 0
                for directory in self.dirs.values()]

    def out_of_service(self):
        stats = self.lab.run(["socat", "-t5", "stdio", self.socket], input="show stat\n").stdout
        return [row["svname"] for row in csv.DictReader(stats.splitlines())
                if row["svname"] in NAMES and row["status"] != "no check"]


@pytest.fixture
def site(lab):
    return Site(lab)


def dropped(answers):
    return sum(count for answer, count in answers.items() if not answer.startswith("web"))


def test_without_gates_a_restart_drops_requests(site):
    done, answers = site.under_load("do", "service", "name=nginx", "op=restart", "@web", "-p", "1")
    assert done.status == 0 and dropped(answers)


def test_a_rolling_restart_drops_none_and_stops_at_a_server_that_comes_back_unhealthy(site):
    done, answers = site.under_load(*site.command)
    print(f"{answers.total()} requests, {dropped(answers)} dropped")
    assert done.check().summary["counts"] == {"ok": 4} and site.restarts() == [1] * 4
    assert not dropped(answers) and answers.total() > 100 and not site.out_of_service()
    assert len(answers) > len(NAMES)  # from workers of before and after

    site.configure("web3", 500)
    done, answers = site.under_load(*site.command, "--check-for", "3s")
    assert done.check(1).outcomes == {"web1": "ok", "web2": "ok", "web3": "failed",
                                      "web4": "skipped"}
    assert "500" in done.results["web3"]["stderr"] and site.restarts() == [2, 2, 2, 1]
    assert not dropped(answers) and site.out_of_service() == ["web3"]

    site.configure("web3", 200)
    done, answers = site.under_load("retry", "last", "--check-for", "1m")
    assert done.check().outcomes == {"web3": "ok", "web4": "ok"} and site.restarts() == [2, 2, 3, 2]
    assert not dropped(answers) and not site.out_of_service()
