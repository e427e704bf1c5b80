"""The process that converts one spooled result. It loads neither Django nor a database driver."""

import os
import sys

import msgspec

from databases.formats import csv, xlsx
from databases.formats.job import Job

if __name__ == "__main__":
    job = msgspec.json.decode(sys.stdin.buffer.read(), type=Job)
    with os.fdopen(job.target, "wb") as file:
        exported = (csv.write if job.format == "csv" else xlsx.write)(job, file)
    sys.stdout.buffer.write(msgspec.json.encode(exported))
