"""A home that others can open. tests/windows holds the same for an access list."""

import re
import subprocess

from sitefit_agent.runtime import doctor


def test_the_doctor_reports_an_open_home_with_a_command_that_closes_it(site):
    def commands():
        machine = next(doctor.local_checks(site, obtain=None))
        return re.findall(r"Other users can open .*? Run `(.*?)`", repr(machine.findings))

    assert not commands()
    site.home.path.chmod(0o750)
    [command] = commands()
    subprocess.run(command, shell=True, check=True)
    assert not commands()
