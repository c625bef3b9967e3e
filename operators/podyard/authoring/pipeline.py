"""`make_pipeline`: a DAG whose id, owner, identity and time zone follow from where its file lies."""

import copy
import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

import pendulum
from airflow.sdk import DAG, Asset, AssetAll, AssetAny, DeltaDataIntervalTimetable
from dateutil.relativedelta import relativedelta

from podyard import settings
from podyard.authoring.intervals import complete_context
from podyard.authoring.timetable import IntervalTimetable
from podyard.compat.template_hook import DagWithTemplateHook
from podyard.monitoring.alerts import add_alert, deadline_alert
from podyard.projects.grants import Grant
from podyard.projects.images import project_image
from podyard.projects.project import Project, ProjectConfig

if TYPE_CHECKING:
    from airflow.sdk import Context

DEFAULT_START = datetime(2022, 1, 1)


@dataclass(frozen=True)
class PipelineContext:
    team: str
    project_base: str
    """The name of the project's folder."""
    project_id: str | None
    """The Google Cloud project, if `config.yml` names one."""
    environment: str
    image: str
    """The image in which the project's tasks run."""
    impersonation_chain: str | list[str] | None

    def secret(self, name: str) -> str:
        """One of the team's secrets, masked in logs. Call it inside a task."""
        from podyard.secrets import secret

        return secret(name)


class Pipeline(DagWithTemplateHook):
    def before_rendering(self, context: "Context") -> None:
        complete_context(context)


def make_pipeline(
    fn: Callable[[PipelineContext], object],
    schedule: Any = None,
    default_args: Mapping[str, Any] | None = None,
    *,
    name: str | None = None,
    triggered_by: Collection[str] = (),
    watched_by: Collection[str] = (),
    assets_from: Collection[str] = (),
    **dag_kwargs: Any,
) -> DAG:
    """Call `fn(context)` inside a new DAG, which Airflow then finds. Other arguments go to the DAG.

    `name` replaces the file's name in the DAG's id. The three lists name other teams: those that may trigger this
    DAG, those that may wait for it with a sensor, and those whose assets may start it. A `deadline` may be a
    timedelta: the team is alerted if a run has not succeeded that long after it was queued.
    """
    file = _file_being_parsed()
    project, install = Project.of(file), settings.current()
    config = project.config(install.environment)
    context = _context(project, config, install)

    google = {"project_id": context.project_id, "impersonation_chain": context.impersonation_chain}
    arguments = {
        "owner": config.owner or project.team,
        "retries": install.pipelines.retries if config.retries is None else config.retries,
        **{key: value for key, value in google.items() if value},
        **(default_args or {}),
    }
    task_start = arguments.pop("start_date", None)
    first = dag_kwargs.pop("start_date", None) or task_start or DEFAULT_START
    zone = config.timezone or _named_zone(first) or install.pipelines.timezone
    start_date = _in_zone(first, zone)
    if dag_kwargs.get("end_date"):
        dag_kwargs["end_date"] = _in_zone(dag_kwargs["end_date"], zone)
    if isinstance(limit := dag_kwargs.get("deadline"), timedelta):
        dag_kwargs["deadline"] = deadline_alert(limit)

    grants = {Grant.TRIGGER: triggered_by, Grant.WATCH: watched_by, Grant.ASSETS: assets_from}
    tags = {project.team, project.name, *config.tags, *_listed(dag_kwargs.pop("tags", None))}
    tags |= {grant.tag(team) for grant, teams in grants.items() for team in _listed(teams)}
    known = {key: value for key, value in asdict(context).items() if value is not None}
    macros = known | arguments | (dag_kwargs.pop("user_defined_macros", None) or {})
    defaults: dict[str, Any] = {
        "dag_id": project.dag_id(file, name),
        "catchup": False,
        "rerun_with_latest_version": True,
    }

    dag = Pipeline(
        schedule=_schedule(schedule, zone, start_date, _listed(assets_from)),
        start_date=start_date,
        default_args=arguments,
        user_defined_macros=macros,
        tags=tags,
        **(defaults | dag_kwargs),
    )
    dag.fileloc = file
    dag.timetable.validate()
    with dag:
        fn(context)
    for task in dag.tasks:
        add_alert(task)
    return dag


def _file_being_parsed() -> str:
    # Not simply the caller: shared code may build pipelines for any team.
    frame = sys._getframe()
    while frame.f_code.co_name != "<module>" and frame.f_back:
        frame = frame.f_back
    return str(frame.f_globals.get("__file__", frame.f_code.co_filename))


def _context(project: Project, config: ProjectConfig, install: settings.Settings) -> PipelineContext:
    chain = config.impersonation_chain
    if config.project_id and chain is None:
        chain = install.pipelines.service_account.replace("{project_id}", config.project_id)
    image = project_image(project.folder) or config.image or install.images.reference("airflow")
    return PipelineContext(project.team, project.name, config.project_id, install.environment, image, chain or None)


def _listed(names: Collection[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def _named_zone(moment: Any) -> str | None:
    # pendulum stamps UTC on a date that names no zone, so UTC is no choice of the author's.
    name = getattr(getattr(moment, "tzinfo", None), "key", None)
    return None if name == "UTC" else name


def _in_zone(moment: Any, zone: str) -> pendulum.DateTime:
    parsed = moment if isinstance(moment, datetime) else datetime.fromisoformat(str(moment))
    return pendulum.instance(parsed, tz=zone).in_tz(zone)


def _schedule(schedule: Any, zone: str, start_date: datetime, producers: list[str]) -> Any:
    match schedule:
        case None | "@once" | "@continuous":
            return schedule
        case str():
            return IntervalTimetable(zone, [schedule])
        case timedelta():
            return IntervalTimetable(zone, every=schedule, anchor=start_date)
        case relativedelta():
            return DeltaDataIntervalTimetable(schedule)
        case list() | tuple() | set() if all(isinstance(each, str) for each in schedule):
            return IntervalTimetable(zone, sorted(schedule))
    return _opened_to(schedule, producers) if producers else schedule


def _opened_to(condition: Any, producers: list[str]) -> Any:
    """A copy of an asset condition that those teams' events satisfy. Airflow drops other teams' events in silence."""
    if isinstance(condition, list | tuple | set):
        return [_opened_to(each, producers) for each in condition]
    if isinstance(condition, AssetAll | AssetAny):
        return type(condition)(*_opened_to(list(condition.objects), producers))
    opened = copy.copy(condition)
    if isinstance(opened, Asset):
        opened.access_control = access = copy.copy(opened.access_control)
        access.producer_teams = sorted({*access.producer_teams, *producers})
    elif hasattr(opened, "asset_condition"):
        opened.asset_condition = _opened_to(opened.asset_condition, producers)
    else:
        raise ValueError(f"assets_from needs a schedule of Asset objects, not {condition!r}")
    return opened
