"""The probe of a scheduler, dag-processor or triggerer: has this pod's job written a heartbeat lately?"""

import socket
import sys

import psycopg

from podyard.metadata import connect

_HEARTBEAT = """
SELECT 1 FROM job
WHERE hostname = %s AND state = 'running' AND latest_heartbeat > now() - interval '2 minutes'
"""

if __name__ == "__main__":
    try:
        with connect() as database:
            if not database.execute(_HEARTBEAT, [socket.gethostname()]).fetchone():
                sys.exit("no heartbeat in the last 2 minutes")
    except psycopg.OperationalError as error:
        # Restarting this pod would not bring the database back.
        print(f"cannot tell: {error}")
