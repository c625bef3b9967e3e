"""What the four loaders share: flat options in, one spec to the pod, and its outcome back as the task's."""

import json
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from airflow.sdk import Connection, TaskGroup
from airflow.sdk.exceptions import AirflowException, AirflowFailException, AirflowSkipException
from kubernetes import client as k8s

from podyard.k8s import pod_diagnosis
from podyard.loaders.report import PREFIX, read_report
from podyard.loaders.spec import UNREAD_SOURCE
from podyard.monitoring import attach_profile, attach_usage
from podyard.operators import connections, outlets, plan
from podyard.operators.local import load_command, load_locally
from podyard.operators.option_precedence import UNSET, default_arguments, default_options, take_own_options
from podyard.operators.options import Filler, with_look_backs
from podyard.operators.plan import Fields
from podyard.operators.pod import PodOperator, runs_locally
from podyard.operators.secret_injection import Handover
from podyard.secrets.masking import redact

if TYPE_CHECKING:
    from airflow.sdk import Context

_SPEC_PATH = "/run/podyard/spec.json"
_EXPANDED = "{{ given by expand }}"
_OWN_ARGUMENTS = ("conn_id", "destination_conn_id", "if_no_input", "asset")
_NAMED_OPTIONS = ("options", "table", "destination", "shard")


class Loader(PodOperator):
    """Every option of `podyard load` is an argument, and is templated.

    :param conn_id: the source's connection.
    :param table: the PostgreSQL table to load, in the database of `destination_conn_id`.
    :param destination: else the bucket URL, or the folder in a volume, of a Parquet data set.
    :param if_no_input: what becomes of the task when the source has nothing that matches.
    :param asset: whether the destination is an outlet.
    :param options: options as a dict: for `expand`, and for a name that Airflow uses itself.
    :param partial_options: set by `partial`, so that `expand(options=...)` adds to them and does not replace them.
    """

    template_fields: Sequence[str] = (
        *PodOperator.template_fields,
        "conn_id",
        "destination_conn_id",
        "options",
        "partial_options",
    )
    template_fields_renderers = PodOperator.template_fields_renderers | {"options": "json"}

    command: ClassVar[str] = "load"
    source_options: ClassVar[frozenset[str]]
    """The keywords that are the source's."""
    named_options: ClassVar[tuple[str, ...]] = ()
    """The source's options that the subclass names in `__init__`, so that `expand` accepts them."""

    def __init__(
        self,
        *,
        conn_id: str | None = None,
        table: Any = UNSET,
        destination: Any = UNSET,
        destination_conn_id: str | None = None,
        if_no_input: Literal["fail", "skip"] = "fail",
        asset: bool = True,
        shard: Any = UNSET,
        options: Mapping[str, Any] | None = None,
        partial_options: Mapping[str, Any] | None = None,
        do_xcom_push: bool = True,
        # A load is safe to kill at any point, and must not commit after its run was marked failed.
        termination_grace_period: int = 1,
        **kwargs: Any,
    ) -> None:
        kwargs |= {"table": table, "destination": destination, "shard": shard, "options": options}
        own = take_own_options(kwargs, self._option_names(), injected=(*_NAMED_OPTIONS, *self.named_options))
        options = self._effective_options(kwargs, {**(partial_options or {}), **own})
        self._check_literals(kwargs.get("task_id"), options, conn_id, destination_conn_id, if_no_input)
        super().__init__(termination_grace_period=termination_grace_period, do_xcom_push=None, **kwargs)
        self.options, self.conn_id, self.destination_conn_id = options, conn_id, destination_conn_id
        self.partial_options = None
        self.if_no_input, self.do_xcom_push = if_no_input, do_xcom_push
        if asset:
            self.outlets = outlets.with_destination(self.outlets, outlets.asset_name(options, destination_conn_id))
        self._spec: Fields = {}
        self._asset_name = ""
        # The profile comes through the log, which is therefore read even if it is not to be shown.
        self._shows_log, self.get_logs = self.get_logs, True
        self._report_lines: list[str] = []

    @classmethod
    def source(cls, options: Fields, connection: Connection | None) -> Fields:
        """The spec's `source`, from the options that are the source's."""
        raise NotImplementedError

    @classmethod
    def stand_in(cls, options: Fields, conn_id: str | None) -> Connection | None:
        """Takes the connection's place while a DAG is parsed, when none may be looked up."""
        if not conn_id:
            raise ValueError("conn_id is needed")
        return Connection(conn_id=conn_id, conn_type="generic", host="x", login="x", password="x", schema="x")

    @classmethod
    def inapplicable_options(cls, options: Fields) -> frozenset[str]:
        """The source's options that do not fit this task's source, and that it does not take from `default_args`."""
        return frozenset()

    @classmethod
    def partial(cls, **kwargs: Any) -> Any:
        """As Airflow's, which knows only the arguments that are spelled out in `__init__`."""
        own = take_own_options(kwargs, cls._option_names())
        options = cls._effective_options(kwargs, own)
        # Airflow forgets a mapped task's own `default_args` before it creates the task's instances.
        kwargs["partial_options"] = default_options(kwargs, cls._option_names()) | own
        task_defaults = kwargs.get("default_args") or {}
        kwargs = {name: task_defaults[name] for name in _OWN_ARGUMENTS if name in task_defaults} | kwargs
        arguments = default_arguments(kwargs) | kwargs
        # What is missing may yet come from `expand`.
        awaited = {"path", "key", "table"} & cls._option_names()
        known = dict.fromkeys(awaited - ({"table"} if "destination" in options else set()), _EXPANDED) | options
        cls._check_literals(kwargs.get("task_id"), known, _EXPANDED, _EXPANDED, arguments.get("if_no_input", "fail"))
        if arguments.get("asset", True):
            name = outlets.asset_name(options, arguments.get("destination_conn_id"))
            kwargs["outlets"] = outlets.with_destination(arguments.get("outlets"), name)
        return super().partial(**kwargs)

    @classmethod
    def split(cls, pods: int, *, task_id: str, **kwargs: Any) -> TaskGroup:
        """An append whose files are shared among mapped pods: a group of `share`, which is mapped, and `total`."""
        options = cls._effective_options(kwargs, take_own_options(dict(kwargs), cls._option_names()))
        if pods < 1 or options.get("mode", "append") != "append":
            raise ValueError(f"{cls.__name__} {task_id!r}: only mode=append can be split, and over 1 pod or more")
        # Some checks need all the rows, and are refused with a shard.
        cls._check_shared(task_id, {"checks": options.get("checks"), "shard": {"index": 0, "count": pods}})
        arguments = default_arguments(kwargs) | kwargs
        announced = arguments.get("outlets")
        if arguments.get("asset", True):
            name = outlets.asset_name(options, arguments.get("destination_conn_id"))
            announced = outlets.with_destination(announced, name)
        with TaskGroup(task_id) as group:
            shards = [{"index": index, "count": pods} for index in range(pods)]
            shares = cls.partial(task_id="share", **kwargs | {"asset": False, "outlets": []}).expand(shard=shards)
            outlets.LoadTotal(task_id="total", results=shares.output, outlets=announced)
        return group

    def execute(self, context: "Context") -> Any:
        self._report_lines = []
        try:
            self._spec = self._make_spec(context)
        except ValueError as error:
            raise AirflowFailException(f"Wrong options: {error}") from None
        if not runs_locally():
            return super().execute(context)
        self.place_source(self._spec["source"], context)
        code, message = load_locally(self.command, _encoded(self._spec), self._log_local_line)
        if not (outcome := _outcome(message)):
            raise AirflowException(f"The loader ended with exit code {code} and no result.")
        return self._report(outcome, context)

    def place_source(self, source: Fields, context: "Context") -> dict[str, bytes]:
        """Point `source` to where the load will find it, and return the files to put there."""
        return {}

    def build_pod_request_obj(self, context: "Context | None" = None, *, dry_run: bool = False) -> k8s.V1Pod:
        from podyard import settings

        self.image = self.image or settings.current().images.reference("loader")
        self.cmds = self.cmds or ["podyard"]
        self.arguments = load_command(self.command, _SPEC_PATH, "/dev/termination-log")
        return super().build_pod_request_obj(context, dry_run=dry_run)

    def collect_handover(self, context: "Context") -> Handover:
        files = self.place_source(self._spec["source"], context)
        own = super().collect_handover(context)
        return Handover(own.env, own.files | files | {_SPEC_PATH: _encoded(self._spec)})

    def conclude(self, pod: k8s.V1Pod, context: "Context") -> Any:
        ended = self.base_container_end(pod)
        outcome = _outcome(ended.message) if ended else self._reported_outcome()
        if not outcome or (outcome["status"] == "failed" and pod_diagnosis.why_disrupted(pod)):
            super().conclude(pod, context)
            raise AirflowException("The loader ended without a result.")
        return self._report(outcome, context)

    def sift_lines(self, lines: list[str]) -> list[str]:
        self._report_lines += [line for line in lines if line.startswith(PREFIX)]
        return [line for line in lines if self._shows_log and not line.startswith(PREFIX)]

    def has_answered(self) -> bool:
        return bool((outcome := self._reported_outcome()) and outcome["status"] != "failed")

    def _reported_outcome(self) -> Fields | None:
        report = read_report(self._report_lines)
        return report and _outcome(report["message"])

    def _log_local_line(self, line: str) -> None:
        if self.sift_lines([line]):
            self.log.info("%s", line)

    def _attach_report(self) -> None:
        if not (report := read_report(self._report_lines)):
            self.log.warning("The pod's log came without its profile, so this try is not compared with earlier ones.")
            return
        attach_usage(**report["usage"])
        if report["profile"]:
            attach_profile(report["profile"] | {"table": self._asset_name, "partial": "shard" in self._spec})

    def _report(self, outcome: Fields, context: "Context") -> Fields:
        self._attach_report()
        if outcome["status"] != "failed":
            result = outcome | {"asset": self._asset_name}
            self.log.info("%s", outlets.summary(result))
            outlets.announce(self.outlets, self._asset_name, result, context)
            return dict(redact(result))
        if outcome["kind"] == "no_input" and self.if_no_input == "skip":
            raise AirflowSkipException(outcome["message"])
        if outcome["kind"] == "no_input":
            # The export may be late, so the task's retries apply.
            raise AirflowException(f'{outcome["message"]}. With if_no_input="skip" the task is skipped instead.')
        raise (AirflowFailException if outcome["kind"] == "terminal" else AirflowException)(outcome["message"])

    def _make_spec(self, context: "Context") -> Fields:
        options = Filler(context).fill(with_look_backs(self.options))
        _check_destination(options, self.destination_conn_id)
        spec = self._fields(options, Connection.get(self.conn_id) if self.conn_id else None)
        destination = spec["destination"]
        if "table" in options:
            destination |= connections.postgres(Connection.get(str(self.destination_conn_id)))
        elif self.destination_conn_id:
            destination["storage"] = connections.bucket(Connection.get(self.destination_conn_id), destination["url"])
        spec["owner"] = _owner(options, context)
        if (checks := plan.check(spec).checks) and checks.max_age and not checks.as_of:
            spec["checks"] = checks.model_dump() | {"as_of": _as_of(context)}
        if "destination" in options and not runs_locally():
            self._check_it_lasts(destination["url"])
        self._asset_name = outlets.asset_name(options, self.destination_conn_id) or self.task_id
        return spec

    def _check_it_lasts(self, destination: str) -> None:
        if destination.lower().startswith(("s3://", "gs://")):
            return
        pod = self.build_pod_request_obj(dry_run=True)
        assert pod.spec
        lasting = {volume.name for volume in pod.spec.volumes or [] if volume.empty_dir is None}
        mounts = [mount for mount in self._base_container(pod).volume_mounts or [] if mount.name in lasting]
        if not any(PurePosixPath(destination.removeprefix("file://")).is_relative_to(m.mount_path) for m in mounts):
            raise ValueError(f"{destination} would be gone with the pod: give a bucket's URL, or a folder in a volume")

    @classmethod
    def _option_names(cls) -> frozenset[str]:
        return plan.SHARED_OPTIONS | cls.source_options

    @classmethod
    def _effective_options(cls, arguments: Fields, own: Fields) -> Fields:
        defaults = default_options(arguments, cls._option_names())
        options = defaults | own
        unused = {
            name for name in cls.inapplicable_options(options) & defaults.keys() if options[name] is defaults[name]
        }
        return {name: value for name, value in options.items() if value is not None and name not in unused}

    @classmethod
    def _fields(cls, options: Fields, connection: Connection | None) -> Fields:
        own = {name: value for name, value in options.items() if name not in plan.SHARED_OPTIONS}
        return plan.spec_fields(options, cls.source(own, connection))

    @classmethod
    def _check_shared(cls, task_id: str, options: Fields) -> None:
        try:
            plan.check_literals(plan.spec_fields(options | {"destination": "x"}, UNREAD_SOURCE))
        except ValueError as error:
            raise ValueError(f"{cls.__name__} {task_id!r}: {error}") from None

    @classmethod
    def _check_literals(
        cls, task_id: Any, options: Fields, conn_id: str | None, destination_conn_id: str | None, if_no_input: str
    ) -> None:
        try:
            if if_no_input not in ("fail", "skip"):
                raise ValueError('if_no_input must be "fail" or "skip"')
            _check_destination(options, destination_conn_id)
            plan.check_literals(cls._fields(with_look_backs(options), cls.stand_in(options, conn_id)))
        except ValueError as error:
            raise ValueError(f"{cls.__name__} {task_id!r}: {error}") from None


def _check_destination(options: Fields, conn_id: str | None) -> None:
    if str(options.get("destination")).startswith(("postgres://", "postgresql://")):
        raise ValueError("a database's URL belongs in a connection: give `destination_conn_id` and `table`")
    if ("table" in options) == ("destination" in options):
        raise ValueError("give either `table`, for PostgreSQL, or `destination`, for Parquet")
    if "table" in options and not conn_id:
        raise ValueError("`table` needs `destination_conn_id`, the database's connection")


def _owner(options: Fields, context: "Context") -> Fields:
    task = context["ti"]
    index = f"[{task.map_index}]" if task.map_index not in (None, -1) and "shard" not in options else ""
    # Each iteration of a loop is its own owner. Otherwise it would replace the rows of the one before, as a retry does.
    iteration = f"#{loop.index}" if (loop := context.get("loop")) else ""
    owner = {"task": f"{task.dag_id}.{task.task_id}{iteration}{index}", "run": context["run_id"]}
    # A run with a conf asks for something else than its interval's run did, and only an append could double rows.
    if context["dag_run"].conf and options.get("mode", "append") != "append":
        return owner
    # A plain cron schedule gives intervals of no width, and a plain DAG's manual run none at all.
    start, end = context.get("data_interval_start"), context.get("data_interval_end")
    if start and end and start < end:
        owner["interval"] = "/".join(moment.astimezone(UTC).isoformat() for moment in (start, end))
    return owner


def _as_of(context: "Context") -> datetime:
    """The run's own interval, not the context's: that is made up for a run without one, and may have ended long ago."""
    run = context["dag_run"]
    start, end = run.data_interval_start, run.data_interval_end
    return (end if start and end and start < end else run.run_after).astimezone(context["dag"].timezone)


def _encoded(spec: Fields) -> bytes:
    from podyard.loaders.secrets import reveal

    return json.dumps(reveal(plan.check(spec))).encode()


def _outcome(message: str | None) -> Fields | None:
    try:
        outcome = json.loads(message or "")
    except ValueError:
        return None
    return outcome if isinstance(outcome, dict) and "status" in outcome else None
