"""A resumed session, as OpenSSL and rouse use it, is exactly as strict as a full handshake."""

import re
import ssl
import time

import pytest

from harness import ROUSED, wait_until, write

SECOND = 1 / 86400
ACL = "[allow x]\nwho = alice, pp_auth_role=operator\ngroups = all\nactions = *\n"


def library(lab):
    found = re.search(r"mbedTLS (\d+)\.(\d+)\.(\d+)", lab.run([ROUSED, "--version"]).stdout)
    return tuple(map(int, found.groups()))


class Caller:
    """Offers the session of its first connection on every later one."""

    def __init__(self, node, identity="alice", tls13=False):
        self.client, self.session = node.client(identity), None
        if not tls13:
            self.client.context.maximum_version = ssl.TLSVersion.TLSv1_2

    def ping(self):
        """The outcome, and whether it was resumed."""
        try:
            with self.client.connect(self.session).send({"op": "ping"}) as connection:
                self.reply = connection.read_until("result")
                self.session = self.session or connection.tls.session
                return self.reply["outcome"], connection.tls.session_reused
        except ssl.SSLError as error:
            return error.reason, False
        except ConnectionError:  # the front was replaced just then
            return None, False


@pytest.fixture(params=["TLS 1.2", "the newest that resumes"])
def resuming(request, lab):
    tls13 = request.param != "TLS 1.2" and library(lab) >= (3, 6, 6)

    def make(node, identity="alice"):
        caller = Caller(node, identity, tls13)
        assert [caller.ping(), caller.ping()] == [("ok", False), ("ok", True)]
        return caller

    return make


def test_each_session_keeps_its_own_caller_and_role(lab, resuming):
    node = lab.node(acl=ACL)
    callers = {"alice": resuming(node),
               "bob": resuming(node, lab.ca.issue("Bob", pp_auth_role="operator"))}
    for name, caller in callers.items():
        assert caller.ping() == ("ok", True) and caller.reply["info"]["caller"] == name
    node.set_acl(ACL.replace("alice, ", ""))
    wait_until(lambda: callers["alice"].ping() == ("denied", True), "the new ACL")
    assert callers["bob"].ping() == ("ok", True)


def test_revocation_ends_a_session(lab, resuming):
    caller = resuming(lab.node())
    lab.ca.revoke(lab.identity("alice"))
    wait_until(lambda: caller.ping()[0] == "SSLV3_ALERT_CERTIFICATE_REVOKED", "the refusal")


def test_another_ca_ends_a_session(lab, resuming):
    node, other = lab.node(), lab.other_ca()
    caller = resuming(node)
    node.configure(tls={"ca": other.cert, "crl": other.crl})
    wait_until(lambda: caller.ping()[0] == "TLSV1_ALERT_UNKNOWN_CA", "the refusal")


@pytest.mark.parametrize("resuming", ["the newest that resumes"], indirect=True)
def test_a_session_ends_with_whatever_vouched_for_it(lab, resuming):
    """Three clocks run out side by side. No file changes, so no front is replaced."""
    plain = lab.node("plain")
    for life in (3, 10, 40):  # a busy machine needs longer to get ready
        began = time.time()
        brief = lab.node("brief", listener={"session_lifetime": f"{life}s"})
        crl = lab.ca.write_crl(lab.directory("crl") / "crl.pem", days=(-1, (life - 300) * SECOND))
        mayfly = lab.ca.issue("alice", days=(-1, life * SECOND))
        try:
            callers = [resuming(lab.node("stale", tls={"crl": crl})), resuming(brief),
                       resuming(plain, mayfly), resuming(plain)]
            opened_in_time = plain.client(mayfly).connect()
        except (AssertionError, ssl.SSLError):
            if time.time() < began + life - 1:
                raise
        if time.time() < began + life - 1:
            break
    end = time.time() + life
    wait_until(lambda: time.time() > end, "the time to pass")
    assert [caller.ping() for caller in callers] == [
        ("TLSV1_ALERT_ACCESS_DENIED", False), ("ok", False),
        ("SSLV3_ALERT_CERTIFICATE_EXPIRED", False), ("ok", True)]
    with pytest.raises((ConnectionError, ssl.SSLError)):
        opened_in_time.send({"op": "ping"}).finish()


def test_resumption_can_be_turned_off(lab):
    caller = Caller(lab.node(listener={"session_lifetime": 0}))
    assert [caller.ping(), caller.ping()] == [("ok", False)] * 2


def test_tls13_tickets_are_given_only_where_resuming_them_is_safe(lab):
    node = lab.node()
    caller = Caller(node, tls13=True)
    assert caller.ping() == ("ok", False)
    assert caller.session.has_ticket == (library(lab) >= (3, 6, 6))


def test_one_busy_caller_does_not_push_out_another_session(lab):
    node = lab.node(acl=ACL)
    alice, first = Caller(node), Caller(node, lab.ca.issue("bob", pp_auth_role="operator"))
    assert alice.ping() == first.ping() == ("ok", False)
    for _ in range(32):
        first.client.request("ping")
    assert (alice.ping(), first.ping()) == (("ok", True), ("ok", False))


def test_rouse_does_not_resume_with_a_node_that_it_has_learnt_is_revoked(lab):
    node = lab.node()
    crl = write(lab.dir / "own/crl.pem", lab.ca.crl.read_bytes())
    admin = lab.admin(tls={"crl": crl})
    for _ in range(2):
        assert admin.json("ping", "web01").outcomes == {"web01": "ok"}
    lab.ca.revoke(node.identity, path=crl)
    assert admin.json("ping", "web01").outcomes == {"web01": "untrusted"}
