"""The race against the peers: on loopback, and over a slow network."""

import sys
from functools import partial

from harness import TOP, Lab, wait_until

from .fleet import DIRECT, FAN_OUT, FAR, NEAR, ROUND_TRIP_S, Rouse
from .measure import Bench, Trial, race, say, span, table
from .peers import Cfengine, Nrpe, Ssh

HOSTS = 100
KEYS = {"P-256": "p256", "RSA-4096": "rsa4096"}
WARM_SSH, CLUSH = "pdsh + ssh, ControlMaster", "ClusterShell + ssh, ControlMaster"
COLD_SSH, NRPE, CFENGINE = "pdsh + ssh, tuned", "NRPE, mutual TLS, under xargs", "cf-runagent"
COLD_PEERS = (COLD_SSH, NRPE, CFENGINE)
PEERS = (WARM_SSH, CLUSH, *COLD_PEERS)
RELEASE = "last release"
Times = dict[str, float]


def ours(contact: str, key: str, who: str = "rouse") -> str:
    return f"{who}, {contact} contact, {key}"


class Contenders:
    def __init__(self, lab: Lab, with_release: bool) -> None:
        say(f"starting {HOSTS} daemons for each contender")
        self.lab = lab
        self.rouse = {label: Rouse(lab, HOSTS, key) for label, key in KEYS.items()}
        self.released = {label: Rouse(lab, HOSTS, key, released=True)
                         for label, key in KEYS.items() if with_release}
        self.ssh, self.nrpe, self.cfengine = Ssh(lab, HOSTS), Nrpe(lab, HOSTS), Cfengine(lab, HOSTS)

    def race(self, hosts: int, way: int, rounds: int) -> Times:
        say(f"racing to {hosts} of them{', over the relay' if way != DIRECT else ''}")
        trials: dict[str, Trial] = {}
        for key, fleet in self.rouse.items():
            # In this order, as each first contact leaves the sessions for a repeat.
            trials[ours("first", key)] = partial(fleet.first, hosts, way)
            trials[ours("repeat", key)] = partial(fleet.repeat, hosts, way)
            for contact in ("first", "repeat") if way == DIRECT else ():
                trials[ours(contact, key, "floor")] = partial(fleet.floor, hosts, contact)
        for key, fleet in self.released.items():
            trials[ours("first", key, RELEASE)] = partial(fleet.first, hosts, way)
            trials[ours("repeat", key, RELEASE)] = partial(fleet.repeat, hosts, way)
        trials[WARM_SSH] = partial(self.ssh.pdsh, self.ssh.warm, hosts, way)
        trials[CLUSH] = partial(self.ssh.clush, self.ssh.warm, hosts, way)
        trials[COLD_SSH] = partial(self.ssh.pdsh, self.ssh.cold, hosts, way)
        trials[NRPE] = partial(self.nrpe.run, hosts, way)
        trials[CFENGINE] = partial(self.cfengine.run, hosts, way)
        trials[WARM_SSH]()  # starts the masters
        trials[CFENGINE]()  # fills its databases
        return race(trials, rounds)

    def start_relay(self) -> None:
        fleets = (*self.rouse.values(), *self.released.values(), self.ssh, self.nrpe, self.cfengine)
        relay = self.lab.spawn(
            [sys.executable, "-B", "-m", "bench.relay", HOSTS, *(fleet.port for fleet in fleets)],
            cwd=TOP / "tests")
        wait_until(lambda: "ready" in relay.stdout or relay.status is not None, "the relay")
        assert relay.status is None, relay


def judge(bench: Bench, one: Times, many: Times) -> None:
    best = min(PEERS, key=many.__getitem__)
    for key in KEYS:
        ratio = many[best] / many[ours("repeat", key)]
        bench.judge(f"{HOSTS} hosts, repeat contact, {key}", "5 times faster than the fastest peer",
                    f"{ratio:.1f} times ({best})", ratio >= 5)
    best = min(COLD_PEERS, key=many.__getitem__)
    ratio = many[best] / many[ours("first", "P-256")]
    bench.judge(f"{HOSTS} hosts, first contact, P-256", "faster than every peer's first contact",
                f"{ratio:.2f} times ({best})", ratio > 1)
    for key in KEYS:
        ratio = many[ours("first", key)] / many[ours("first", key, "floor")]
        bench.judge(f"{HOSTS} hosts, first contact, {key}", "within 1.25 times the floor",
                    f"{ratio:.2f} times", ratio <= 1.25)
    for contact, peer, name in (("repeat", WARM_SSH, "ssh with ControlMaster"),
                                ("first", NRPE, "NRPE")):
        ratio = one[peer] / one[ours(contact, "P-256")]
        bench.judge(f"1 host, {contact} contact, P-256", f"faster than {name}",
                    f"{ratio:.2f} times", ratio > 1)


def on_loopback(bench: Bench, contenders: Contenders) -> None:
    one = contenders.race(1, DIRECT, bench.rounds)
    many = contenders.race(HOSTS, DIRECT, bench.rounds)
    unit = many[ours("repeat", "P-256")]
    table(f"A command that does nothing, {FAN_OUT} hosts at a time",
          ["", "1 host", f"{HOSTS} hosts", "Times rouse's repeat contact"],
          [[name, span(one[name]), span(many[name]), f"{many[name] / unit:.2f}"]
           for name in sorted(many, key=many.__getitem__)])
    judge(bench, one, many)


def over_relay(bench: Bench, contenders: Contenders) -> None:
    """Round trips are the slope between two delays: against none, work that a delay hides would
    count."""
    contenders.start_relay()
    rounds = (bench.rounds + 1) // 2
    near, far = contenders.race(1, NEAR, rounds), contenders.race(1, FAR, rounds)
    many = contenders.race(HOSTS, NEAR, rounds)
    step = ROUND_TRIP_S[FAR] - ROUND_TRIP_S[NEAR]
    table(f"The same with a round trip of {ROUND_TRIP_S[NEAR] * 1000:.0f} ms",
          ["", "Round trips", "1 host", f"{HOSTS} hosts"],
          [[name, f"{(far[name] - near[name]) / step:.0f}", span(near[name]), span(many[name])]
           for name in sorted(many, key=many.__getitem__)])


def run(bench: Bench, parts: list[str]) -> None:
    with Lab(bench.parent) as lab:
        contenders = Contenders(lab, bench.with_release)
        if "speed" in parts:
            on_loopback(bench, contenders)
        if "delay" in parts:
            over_relay(bench, contenders)
