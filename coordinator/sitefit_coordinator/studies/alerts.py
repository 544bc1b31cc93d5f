"""Posts drift alerts to the admin's webhook: at least once, by whichever replica gets there first."""

import html
from typing import Any

import structlog
from sqlalchemy import select

from sitefit.client import checked_url, post_to_webhook
from sitefit.domain.schema import copied, digest_of
from sitefit.rest.people import Webhook
from sitefit.rest.study import DriftAlert
from sitefit.results.schema import Alert
from sitefit_coordinator.identity.access import Caller
from sitefit_coordinator.store.database import Database, Transaction
from sitefit_coordinator.store.tables import AlertRow, SettingRow, StudyRow
from sitefit_coordinator.studies import results

RETRY_SECONDS = 60
MAX_ATTEMPTS = 12
# Microsoft has moved Teams' workflows from host to host, and kept the end of their path.
_TEAMS_WORKFLOW = "/triggers/manual/paths/invoke"

log = structlog.get_logger()


def webhook(tx: Transaction) -> Webhook:
    setting = tx.get(SettingRow, "webhook")
    return Webhook(url=(setting.value or None) if setting else None)


def set_webhook(tx: Transaction, caller: Caller, chosen: Webhook) -> None:
    # The rest of a webhook's address is often its secret.
    host = checked_url(chosen.url).raw_host.decode() if chosen.url else "none"
    tx.merge(SettingRow(name="webhook", value=chosen.url or ""))
    tx.record(caller.actor, "webhook.set", "webhook", host)


def deliver(database: Database) -> bool:
    """Try one alert that is due. Say whether there was one."""
    with database.read() as tx:
        if _next_due(tx) is None:
            return False
    with database.write() as tx:
        alert, url = _next_due(tx), webhook(tx).url
        if alert is None:
            return False
        # Put off before it is posted, so that no other replica posts it too, and a crash only delays it.
        alert.attempts += 1
        again = url and alert.attempts < MAX_ATTEMPTS
        alert.due_at = tx.now + RETRY_SECONDS * 2 ** (alert.attempts - 1) if again else None
    if url and post_to_webhook(url, _body(url, DriftAlert.model_validate_json(alert.content))):
        with database.write() as tx:
            tx.get_one(AlertRow, alert.id).due_at = None
    elif url:
        log.warning("the webhook did not take an alert", alert=alert.id, attempts=alert.attempts)
    return True


def _body(url: str, alert: DriftAlert) -> dict[str, Any]:
    """Slack shows `text`. A Teams workflow accepts any body, but shows only an attached Adaptive Card."""
    body = alert.model_dump(mode="json")
    if not checked_url(url).path.rstrip("/").endswith(_TEAMS_WORKFLOW):
        return body
    # Unlike a TextBlock, a TextRun reads no Markdown, so a site's name cannot become a link.
    sentence = {"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": html.unescape(alert.text)}]}
    card = {"type": "AdaptiveCard", "version": "1.2", "body": [sentence]}
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
    return body | {"type": "message", "attachments": [attachment]}


def _next_due(tx: Transaction) -> AlertRow | None:
    return tx.scalar(select(AlertRow).where(AlertRow.due_at <= tx.now).order_by(AlertRow.due_at).limit(1))


def collect(database: Database) -> bool:
    """Note the alerts of each study that has new releases. Say whether any has."""
    with database.read() as tx:
        studies = tx.scalars(select(StudyRow).where(StudyRow.alerts_due)).all()
        found = [(study, results.derived(tx, study).results.alerts) for study in studies]
    for read, alerts in found:
        with database.write() as tx:
            for message in (_message(read.name, alert) for alert in alerts):
                if tx.get(AlertRow, message.id) is None:
                    tx.add(AlertRow(id=message.id, content=message.canonical(), due_at=tx.now))
            study = tx.get_one(StudyRow, read.id)
            study.alerts_due = study.alerts_due and study.edition != read.edition
    return bool(found)


def _message(study: str, alert: Alert) -> DriftAlert:
    identity = f"{study} {alert.model} {alert.method} {alert.metric} {alert.start} {alert.site}"
    # Chat services read these three characters as markup, and a site's name could hold them.
    text = html.escape(f"{study}: {alert.sentence}", quote=False)
    return copied(DriftAlert, alert, id=digest_of(identity.encode()), text=text, study=study)
