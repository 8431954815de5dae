"""Runs one statement in DuckDB, and prints its one column as a JSON array."""

import json
import sys

import duckdb

# All that the tests read is built in, so nothing is ever fetched.
database = duckdb.connect(config={"autoinstall_known_extensions": False})
print(json.dumps([row[0] for row in database.execute(sys.argv[1]).fetchall()]))
