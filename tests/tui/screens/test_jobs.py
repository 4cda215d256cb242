from tests.dashboard import dashboard
from tests.jobs import submit


async def test_a_dashboard_opened_later_cancels_and_retries_a_job(measured, catalog):
    submit(measured, catalog, options={"epochs": 9000})
    async with dashboard(measured, (160, 40)) as user:
        await user.press("4")
        await user.sees("running", "cpu", "finetune: 0 cached", seconds=90)
        await user.press("c")
        await user.until(lambda: user.app.jobs[-1].job.state == "cancelled")
        await user.press("r")
        await user.until(lambda: user.app.jobs[-1].job.is_active)
