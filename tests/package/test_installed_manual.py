"""The README and the manual as each package installs them."""

import re

import pytest

from harness import TOP

UNPACK = {"_*.deb": 'dpkg-deb --extract "$0" .', "-[0-9]*[!c].rpm": 'rpm2cpio "$0" | cpio -id'}


@pytest.mark.parametrize("ending", UNPACK)
@pytest.mark.parametrize("name", ["rouse", "roused"])
def test_each_link_leads_to_an_installed_page(lab, name, ending):
    [package] = (TOP / "build-package").glob(name + ending)
    lab.run(["sh", "-c", UNPACK[ending], package]).check()
    manual = lab.dir / "usr/share/doc" / name
    for page in (manual / "README.md", *(manual / "docs").iterdir()):
        prose = re.sub(r"(?s)```.*?```|`[^`]*`", "", page.read_text())
        for link in re.findall(r"\]\((?!https?:)([^)#]+)", prose):
            assert (page.parent / link).is_file(), f"{page.name}: {link}"
