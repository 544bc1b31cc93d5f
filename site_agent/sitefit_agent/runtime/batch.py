"""Does the approved work once and returns, for a site that works by file and keeps no agent running."""

import time
from datetime import date

from sitefit.domain.codes import Code
from sitefit.protocol.task import Status
from sitefit_agent.consent import approvals
from sitefit_agent.runtime.supervisor import IDLE_SECONDS, Supervisor
from sitefit_agent.store import tasks
from sitefit_agent.store.site import Site


def finish_work(site: Site) -> None:
    """Run each task that has the site's consent, or wait while a running agent does."""
    while site.home.is_running():
        # Long enough for the agent to notice a decision that was made just now.
        time.sleep(1.5 * IDLE_SECONDS)
        if not any(_is_due(site, task) for task in tasks.all_tasks(site) if task.has_work):
            return
    with site.home.instance_lock():
        Supervisor(site, None, warm_seconds=1).run_until_idle()


def _is_due(site: Site, task: tasks.LocalTask) -> bool:
    """Monitoring rests between its periods, so it is due only while it runs or its data settle."""
    if task.status.code == Code.DATA_SHRANK:
        return False
    if task.pinned.plan.monitoring:
        return task.status == tasks.RUNNING or task.status.code == Code.DATA_CHANGING
    return not isinstance(approvals.consent(site, task, site.policy(), today=date.today()), Status)
