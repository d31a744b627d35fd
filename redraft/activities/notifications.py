"""The activity that tells a webhook or a function that a review has started."""

from datetime import timedelta

from temporalio import activity
from temporalio.exceptions import ApplicationError
lazy import httpx2

from redraft.activities.step_logic import HOOK_TIMEOUT_SECONDS
from redraft.config import Webhook, read_variable
from redraft.errors import InputError
from redraft.records.calls import Notification, StepOutput
from redraft.resources import WorkerResources

_WEBHOOK_TIMEOUT_SECONDS = 20


async def send_notification(resources: WorkerResources, notification: Notification) -> StepOutput:
    resources.check_notify(notification.name)
    if webhook := resources.config.webhooks.get(notification.name):
        await _post_webhook(webhook, notification)
    else:
        await resources.functions.call(notification.name, notification.run, seconds=HOOK_TIMEOUT_SECONDS)
    return StepOutput()


async def _post_webhook(webhook: Webhook, notification: Notification) -> None:
    """No error quotes the URL, which is often the webhook's only secret."""
    if not (url := webhook.url or read_variable(webhook.url_env or "")):
        raise InputError(
            f"The webhook '{notification.name}' needs {webhook.url_env}. Set it in the worker's environment."
        )
    try:
        async with httpx2.AsyncClient(timeout=_WEBHOOK_TIMEOUT_SECONDS) as http:
            response = await http.post(url, json=notification.run.model_dump(mode="json"))
        problem = None if response.is_success else f"answered {response.status_code}"
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        problem = f"could not be reached ({type(error).__name__})"
    if problem:
        delay = timedelta(seconds=3 ** (activity.info().attempt - 1))
        raise ApplicationError(f"The webhook '{notification.name}' {problem}.", next_retry_delay=delay)
