"""`podyard secrets check`: repeats a task's look-up and reports the result at each place, without the value."""

from podyard.secrets.errors import SecretAbsent, SecretError
from podyard.secrets.layout import KINDS, is_absolute, split_version
from podyard.secrets.lookup import Lookup
from podyard.settings import Settings


def explain(settings: Settings, team: str, name: str) -> tuple[str, int]:
    """Returns the report and the exit status: 0 if the name is found, 1 if it is absent, and 2 on an error."""
    without_retries = settings.secrets.model_copy(update={"retry_seconds": 0})
    lookup = Lookup(settings.model_copy(update={"secrets": without_retries}), team)
    reports, found, failed = [], False, False
    for kind in ("variable",) if is_absolute(split_version(name)[0]) else KINDS:
        try:
            search = lookup.find(kind, name)
            search.ask_environment()
            if search.value is None:
                search.tried += ("Airflow's database: a task asks it next; this command cannot",)
            elif kind == "connection":
                from podyard.secrets.connections import parse_connection

                with search.using_value():
                    parse_connection(name, search.value)
        except SecretError as error:
            reports.append(str(error))
            failed = True
        else:
            reports.append(search.report(SecretAbsent.verdict if search.value is None else "found"))
            found |= search.value is not None
    return "\n".join(reports), 2 if failed else 0 if found else 1
