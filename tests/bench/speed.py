"""The race against the peers: on loopback, and over a slow network."""

import statistics
from functools import partial

from harness import Lab

from .fleet import DIRECT, FAN_OUT, FAR, NEAR, ROUND_TRIP_S, Rouse, open_slow_way
from .measure import RELEASE, ROUSE, Bench, Trial, commands_processor_time, race, say, span, table
from .peers import Cfengine, Nrpe, Ssh

HOSTS = 100
KEYS = {"P-256": "p256", "RSA-4096": "rsa4096"}
MIXED = "RSA-4096 nodes, P-256 admin"
LEAD = 7
CROWD = 5000
WARM_SSH, CLUSH = "pdsh + ssh, ControlMaster", "ClusterShell + ssh, ControlMaster"
COLD_SSH, NRPE, CFENGINE = "pdsh + ssh, tuned", "NRPE, mutual TLS, under xargs", "cf-runagent"
COLD_PEERS = (COLD_SSH, NRPE, CFENGINE)
PEERS = (WARM_SSH, CLUSH, *COLD_PEERS)
Times = dict[str, float]


def ours(contact: str, key: str, who: str = "rouse") -> str:
    return f"{who}, {contact} contact, {key}"


class Contenders:
    def __init__(self, lab: Lab, with_release: bool) -> None:
        say(f"starting {HOSTS} daemons for each contender")
        self.lab = lab
        self.rouse = {label: Rouse(lab, HOSTS, key) for label, key in KEYS.items()}
        self.mixed = Rouse(lab, HOSTS, "rsa4096", admin_key="p256")
        self.admin_times: dict[str, list[float]] = {}
        self.released = {label: Rouse(lab, HOSTS, key, released=True)
                         for label, key in KEYS.items() if with_release}
        self.ssh, self.nrpe, self.cfengine = Ssh(lab, HOSTS), Nrpe(lab, HOSTS), Cfengine(lab, HOSTS)

    def race(self, hosts: int, way: int, rounds: int) -> Times:
        say(f"racing to {hosts} of them{', with delay' if way != DIRECT else ''}")
        trials: dict[str, Trial] = {}
        for key, fleet in self.rouse.items():
            # In this order, as each first contact leaves the sessions for a repeat.
            trials[ours("first", key)] = partial(fleet.first, hosts, way)
            trials[ours("repeat", key)] = partial(fleet.repeat, hosts, way)
            for contact in ("first", "repeat") if way == DIRECT else ():
                trials[ours(contact, key, "floor")] = partial(fleet.floor, hosts, contact)
        trials[ours("first", MIXED)] = partial(self.mixed.first, hosts, way)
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
        self.admin_times = {name: [] for name in trials if not name.startswith("floor")}
        return race({name: partial(self.run, name, each) for name, each in trials.items()}, rounds)

    def run(self, name: str, trial: Trial) -> float:
        """Notes what the trial costs the admin host, where ssh's masters also live."""
        before = commands_processor_time() + self.ssh.masters_processor_time()
        seconds = trial()
        self.admin_times.get(name, []).append(
            commands_processor_time() + self.ssh.masters_processor_time() - before)
        return seconds


def judge_admin_host(bench: Bench, costs: Times) -> None:
    if bench.with_release:
        share = costs[ours("repeat", "P-256")] / costs[ours("repeat", "P-256", RELEASE)]
        bench.judge("The tool's processor time a host, repeat contact",
                    "two thirds of the release's", f"{share:.2f} of it", share <= 2 / 3)
    best = min(COLD_PEERS, key=costs.__getitem__)
    share = costs[ours("first", MIXED)] / costs[best]
    bench.judge(f"The same, first contact, {MIXED}", "below every peer's first contact",
                f"{share:.2f} of the lowest ({best})", share < 1)


def judge(bench: Bench, one: Times, many: Times) -> None:
    best = min(PEERS, key=many.__getitem__)
    for key in KEYS:
        ratio = many[best] / many[ours("repeat", key)]
        bench.judge(f"{HOSTS} hosts, repeat contact, {key}",
                    f"{LEAD} times faster than the fastest peer",
                    f"{ratio:.1f} times ({best})", ratio >= LEAD)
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
    costs = {name: statistics.median(times) / HOSTS
             for name, times in contenders.admin_times.items()}
    unit = many[ours("repeat", "P-256")]
    table(f"A command that does nothing, {FAN_OUT} hosts at a time",
          ["", "1 host", f"{HOSTS} hosts", "Times rouse's repeat contact",
           "The admin host's processor time for each"],
          [[name, span(one[name]), span(many[name]), f"{many[name] / unit:.2f}",
            f"{costs[name] * 1000:.2f} ms" if name in costs else ""]
           for name in sorted(many, key=many.__getitem__)])
    judge(bench, one, many)
    judge_admin_host(bench, costs)


def in_a_crowd(bench: Bench, contenders: Contenders) -> None:
    """In a job this large, the tool shares even resumed connections among its workers."""
    def cost(fleet: Rouse) -> tuple[float, float]:
        command = fleet.rouse("ping", "--json", inventory=fleet.inventory(CROWD))
        found = command.cost()
        command.expect_lines(b'"outcome":"ok"', CROWD)
        return found

    say(f"pinging {CROWD} names for them")
    fleets = {ROUSE: contenders.rouse["P-256"]}
    if bench.with_release:
        fleets[RELEASE] = contenders.released["P-256"]
    samples = zip(*([cost(fleet) for fleet in fleets.values()] for _ in range(bench.rounds)))
    costs = {name: [statistics.median(each) / CROWD for each in zip(*found)]
             for name, found in zip(fleets, samples)}
    table(f"The tool's processor time a host in a `ping` to {CROWD:,}, repeat contact",
          ["", "In all", "In its main process"],
          [[name, *(f"{each * 1000:.2f} ms" for each in found)] for name, found in costs.items()])
    if bench.with_release:
        total, main = (new / old for new, old in zip(costs[ROUSE], costs[RELEASE]))
        bench.judge(f"The tool's main process a host, `ping` to {CROWD:,}",
                    "two thirds of the release's, with the rest on other cores",
                    f"{main:.2f} of it ({total:.2f} with its workers)", main <= 2 / 3)


def with_delay(bench: Bench, contenders: Contenders) -> None:
    """Round trips are the slope between two delays: against none, work that a delay hides would
    count."""
    for way in ROUND_TRIP_S:
        open_slow_way(contenders.lab, way)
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
            in_a_crowd(bench, contenders)
        if "delay" in parts:
            with_delay(bench, contenders)
