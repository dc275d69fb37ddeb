"""The README and the manual as each package installs them."""

import re

import pytest

from harness import TOP

UNPACK = {"_*.deb": 'dpkg-deb --extract "$0" .', "-[0-9]*[!c].rpm": 'rpm2cpio "$0" | cpio -id'}
PAGES = [TOP / "README.md", TOP / "conf/puppet/rouse/README.md", *TOP.glob("docs/*.md")]


def relative_links(page):
    prose = re.sub(r"(?s)```.*?```|`[^`]*`", "", page.read_text())
    return re.findall(r"\]\((?!https?:)([^)#]+)", prose)


@pytest.mark.parametrize("ending", UNPACK)
@pytest.mark.parametrize("name", ["rouse", "roused"])
def test_each_link_leads_to_an_installed_page(lab, name, ending):
    [package] = (TOP / "build-package").glob(name + ending)
    lab.run(["sh", "-c", UNPACK[ending], package]).check()
    manual = lab.dir / "usr/share/doc" / name
    # The same text has the same headings, and test_docs.py checks the links to those.
    for page in PAGES:
        assert (manual / page.relative_to(TOP)).read_bytes() == page.read_bytes(), page
    assert relative_links(manual / "README.md")
    for page in (lab.dir / "usr").rglob("*.md"):
        for link in relative_links(page):
            assert (page.parent / link).is_file(), f"{page}: {link}"
