"""A reader that is slower than the command still gets all of its output, which plain `kubectl exec` can lose."""

import io
import time

from podyard.admin.upkeep import pod_exec
from tools.stack.demo import services
from tools.stack.tools import program

SIZE = 8_000_000
PING_SECONDS = 5


class SlowReader(io.BytesIO):
    """So slow that the command ends, and kubectl sends a ping, while megabytes are still on their way."""

    def write(self, data):
        time.sleep(3 * PING_SECONDS * len(data) / SIZE)
        return super().write(data)


def test_a_slow_reader_gets_the_whole_output(cluster):
    kubectl = [str(program("kubectl")), "--context", cluster.context]
    kubectl += ["exec", "-n", services.NAMESPACE, "deployment/warehouse"]
    output = SlowReader()
    pod_exec.execute(kubectl, ["head", "-c", str(SIZE), "/dev/zero"], output, environment=cluster.environment)
    assert output.getvalue() == bytes(SIZE)
