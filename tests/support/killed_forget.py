"""Run `forget` on copies of a project, and kill each at another point. Usage: PROJECT ARGUMENT...

The nth copy dies just before its nth new kind of write, its commits and the middle of the rewrite among them.
The last copy is the first that lives to the end.
"""

import itertools
import os
import shutil
import signal
import sys

from sqlalchemy import Engine, event

import kappaloop.workflows.forget.views  # noqa: F401  (Loaded once, for all the copies.)
from kappaloop.cli.app import main


def forget_and_die_at(point, arguments):
    met = set()

    def reach(place):
        met.add(place)
        if len(met) == point:
            os.kill(os.getpid(), signal.SIGKILL)

    @event.listens_for(Engine, "before_cursor_execute")
    def before(connection, cursor, statement, *_):
        if not statement.startswith(("SELECT", "PRAGMA main", "PRAGMA temp")):
            reach(statement[:30])
        if statement == "VACUUM":
            cursor.connection.set_progress_handler(lambda: reach("in the rewrite"), 200)

    event.listen(Engine, "commit", lambda _: reach(f"commit after {len(met)}"))
    main(["forget", *arguments])


if __name__ == "__main__":
    for number in itertools.count(1):
        copy = shutil.copytree(sys.argv[1], f"copy-{number:02}")
        if os.fork() == 0:
            os.chdir(copy)
            forget_and_die_at(number, sys.argv[2:])
        if (code := os.waitstatus_to_exitcode(os.wait()[1])) != -signal.SIGKILL:
            sys.exit(code)
