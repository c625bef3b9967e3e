"""Lets a DAG change a task's context before the task's templates are rendered.

Relies on the task runner calling `DAG.get_template_env` after it has set the current context and before it first uses
that context. No listener, policy or callback runs at that point: `on_execute_callback` runs after the rendering.
"""

from typing import TYPE_CHECKING

from airflow.sdk import DAG, get_current_context

if TYPE_CHECKING:
    import jinja2
    from airflow.sdk import Context


class DagWithTemplateHook(DAG):
    def before_rendering(self, context: "Context") -> None:
        """Override this. It may be called several times for one task."""

    def get_template_env(self, *, force_sandboxed: bool = False) -> "jinja2.Environment":
        try:
            context = get_current_context()
        except RuntimeError:
            pass  # The DAG is being parsed, so there is no context.
        else:
            self.before_rendering(context)
        return super().get_template_env(force_sandboxed=force_sandboxed)
