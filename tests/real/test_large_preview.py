"""A preview at full size: a thousand TLS connections, and 100 MB of events."""

import itertools
import json
import sys

from harness import ADDRESS, ROUSE
from harness.fake import FakeNode
from harness.previews import event, preview_replies

MEASURE = """\
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
sys.exit(status)
"""


def test_a_thousand_hosts_with_two_hundred_events_each_fit_128_mib(lab):
    context = "".join(f" line {n} of the file, which stays as it is\n" for n in range(6))
    common = json.dumps([
        event(f"File[/etc/app/{n}.conf]", property="content", file="/code/site.pp", line=n,
              message=f"current_value '{{sha256}}{'a' * 64}', should be '{{sha256}}{'b' * 64}'",
              diff=f"@@ -1,7 +1,7 @@\n{context}-old {n}\n+new {n}{' HOST' * (n < 20)}\n")
        for n in range(200)]).encode()
    numbers = itertools.count()

    def ordinary(request):
        return preview_replies(request, common.replace(b"HOST", b"%d" % next(numbers)), 200)

    def odd(request):
        return preview_replies(request, common.replace(b"-old 150", b"-edited by hand"), 200)

    ports = {name: FakeNode(lab, name, [script]).port
             for name, script in (("ordinary", ordinary), ("odd", odd))}
    kinds = {n: "odd" if n in (17, 500, 998) else "ordinary" for n in range(1, 1001)}
    admin = lab.admin(inventory="".join(
        f"web{n:04} address={ADDRESS} port={ports[kind]} certname={kind}\n"
        for n, kind in kinds.items()))
    done = lab.run([sys.executable, "-c", MEASURE, ROUSE, "run", "@all", "--noop", "--diff",
                    "--parallel", "100", "--report", "r.md", "--report", "r.xml"],
                   env=admin.env, timeout=300).check()
    assert all(done.stdout.count(f"    -old {n}\n") == 1 for n in range(20, 200))
    assert done.stdout.count("each its own") == 20
    assert done.stdout.endswith("web[0017,0500,0998]\n    -edited by hand\n    +new 150\n")
    assert "200000 changes pending" in done.stderr
    peak_kib = int(done.stderr.splitlines()[-1])
    assert peak_kib < 128 << 10 or "libasan" in lab.run(["ldd", ROUSE]).stdout
