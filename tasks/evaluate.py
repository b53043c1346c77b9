"""The tasks of an evaluation: one for each version or each run of a method, and one for the report."""

import asyncio

from prefect import task
from prefect.artifacts import create_table_artifact

from openclaw.config import Config
from openclaw.evaluation.compare_methods import MethodComparison
from openclaw.evaluation.compare_versions import Marks, VersionComparison, evaluated_folder
from openclaw.evaluation.plot import plot
from openclaw.evaluation.reports import Archive, table_of
from openclaw.evaluation.servers import Server
from openclaw.records import Json
from openclaw.runtime.stage_process import tell_command
from openclaw.store.people import is_owner


@task(name="examine", task_run_name="examine {version}", persist_result=False)
def examine(comparison: VersionComparison, gateway: Server, version: str) -> Marks:
    """Asks one version the held-out questions and problems, in side turns."""
    return asyncio.run(comparison.examine(gateway, version, tell_command))


@task(name="trial", task_run_name="{title}", persist_result=False)
def trial(comparison: MethodComparison, simulator: Server | None, title: str) -> Json:
    """Teaches one preference to a fresh adapter, unless that run has finished before."""
    return comparison.run(comparison.trials[title], simulator, tell_command)


@task(name="report", task_run_name="report", persist_result=False)
def publish(config: Config, report: Json) -> Json:
    """Writes the report and its plot. The owner's table is also shown in Prefect's UI."""
    kept = Archive(evaluated_folder(config)).keep_report(report, plot(report))
    if not is_owner(config.eval.person):  # Prefect would keep it after they are removed
        return kept
    table = table_of(report)
    create_table_artifact(
        [{column: cell.replace("\n", " ") for column, cell in row.items()} for row in table.rows],
        key=f"evaluation-{report['kind']}",
        description=f"{table.title}. {report.get('verdict', '')} {table.note}",
    )
    return kept
