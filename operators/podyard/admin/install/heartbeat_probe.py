"""The probe of a scheduler, dag-processor or triggerer. It fails if this pod's job has no recent heartbeat."""

import socket
import sys

import psycopg

from podyard.compat import queries
from podyard.metadata_db import connect

if __name__ == "__main__":
    try:
        with connect() as database:
            if not queries.has_recent_heartbeat(database, socket.gethostname()):
                sys.exit("This pod's job wrote no heartbeat in the last 2 minutes.")
    except psycopg.OperationalError as error:
        # Restarting this pod would not bring the database back.
        print(f"The heartbeat cannot be checked, because the database is unavailable: {error}")
